#include "backends/cpu/kernels/convolution/shape.hpp"

#include <algorithm>

namespace weft::cpu {

int64_t ConvolutionShape::all(int64_t Axis::* extent) const {
  int64_t product = 1;
  for (const Axis& axis : windows) product *= axis.*extent;
  return product;
}

std::optional<ConvolutionShape> shape_convolution(const ir::Operation& operation) {
  const auto* convolution = operation.call_to<ir::calls::Convolution>();
  if (convolution == nullptr) return std::nullopt;
  const DType dtype = operation.outputs[0].dtype;
  const auto differs = [&](const Type& type) { return type.dtype != dtype; };
  if (!is_floating(dtype) || std::ranges::any_of(operation.inputs, differs)) return std::nullopt;
  return ConvolutionShape{*convolution, dtype};
}

}  // namespace weft::cpu
