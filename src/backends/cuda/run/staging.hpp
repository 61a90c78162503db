#pragma once

#include <memory>

#include "runtime/staging.hpp"

namespace weft::cuda {

struct Runtime;

std::unique_ptr<runtime::StagingBuffer> make_staging_buffer(Runtime& runtime);

}  // namespace weft::cuda
