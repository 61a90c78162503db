#pragma once

#include <optional>

#include "weft/device.hpp"

namespace weft {

/// The GPU that `auto` would use, which is never software. Vulkan is not started if CUDA has one.
std::optional<Device> best_gpu();

}  // namespace weft
