// Rewrites SPIR-V for a GPU without float64, which weft's own bookkeeping needs: learning rates, sums of
// losses.
//
// The type becomes a struct that holds the number's bits, and each operation on it a call of one of the
// functions in gpu/glsl/soft_float64.hpp, which the module must define. Results are the same to the last bit.
#pragma once

#include <string>

namespace weft::vulkan {

/// Part of the key of cached SPIR-V, so it must change with the rewriting.
inline constexpr int soft_float64_revision = 1;

std::string with_soft_float64(const std::string& spirv);

}  // namespace weft::vulkan
