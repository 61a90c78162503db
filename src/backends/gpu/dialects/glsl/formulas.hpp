// The definitions behind math.hpp, each written once for both floating types.
//
// Real is the type and Word the unsigned one of its size. `$` ends a name with _f or _d, `@` gives a literal
// the type, and `[:a :: b:]` is a for float32 and b for float64. For float64 they use only what
// soft_float64.hpp can replace.
#pragma once

#include <span>
#include <string_view>

namespace weft::gpu {

/// One function each, after those that it calls.
std::span<const std::string_view> glsl_formulas();

}  // namespace weft::gpu
