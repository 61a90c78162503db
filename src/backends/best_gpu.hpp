#pragma once

#include <cstdint>
#include <optional>

#include "weft/device.hpp"

namespace weft {

/// What `auto` knows of a GPU without making a context on it. The defaults are those of a Hopper card.
struct Gpu {
  Device device;
  int processors = 132;       // multiprocessors, or their equivalent
  int float64_slowdown = 2;   // against float32; 0 if it has no float64
  bool has_libraries = true;  // false on Vulkan, whose launches cost more too
};

/// The GPU that `auto` would use, which is never software. Vulkan is not started if CUDA has one.
std::optional<Gpu> best_gpu();

/// Without float64 in hardware, a GPU takes arrays of at most this many such numbers.
inline constexpr int64_t largest_soft_array = 256;

}  // namespace weft
