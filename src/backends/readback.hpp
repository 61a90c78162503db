#pragma once

#include <memory>

#include "runtime/readback.hpp"
#include "weft/device.hpp"

namespace weft {

/// Null for a device that has none.
std::unique_ptr<runtime::Readback> make_readback(Device device);

}  // namespace weft
