// The scalar primitives in CUDA's C++.
#pragma once

#include <array>
#include <string>

#include "ir/primitive.hpp"

namespace weft::gpu {

std::string cuda_primitive(ir::Op op, DType from, DType to, const std::array<std::string, 3>& arguments);

/// From a stored element to a value, and back.
std::string cuda_widened(DType dtype, const std::string& stored);
std::string cuda_narrowed(DType dtype, const std::string& value);

/// The definitions of the functions and types that `body` uses, but for Index and Natural, which come first.
std::string cuda_prelude(const std::string& body);

}  // namespace weft::gpu
