// The scalar primitives in GLSL.
#pragma once

#include <array>
#include <string>

#include "ir/primitive.hpp"

namespace weft::gpu {

/// The text has exactly the type `to`.
std::string glsl_primitive(ir::Op op, DType from, DType to, const std::array<std::string, 3>& arguments);

/// The definitions that `text` needs, other than those of glsl_math_for.
std::string glsl_helpers_for(const std::string& text);

}  // namespace weft::gpu
