#pragma once

#include <memory>

#include "runtime/readback.hpp"

namespace weft::cuda {

std::unique_ptr<runtime::Readback> make_readback(int card);

}  // namespace weft::cuda
