// IEEE float64 arithmetic on the numbers' bits, for GPUs that have none.
#pragma once

#include <string_view>

namespace weft::gpu {

/// GLSL functions named soft_*. Each rounds to the nearest, and keeps denormals.
std::string_view soft_float64_functions();

}  // namespace weft::gpu
