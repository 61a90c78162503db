#pragma once

#include <memory>

#include "backends/registry.hpp"

namespace weft::cpu {

std::unique_ptr<runtime::Backend> make_backend();
DeviceReport report();

}  // namespace weft::cpu
