#include "backends/cpu/kernels/convolution/shape.hpp"

#include <algorithm>
#include <array>

namespace weft::cpu {

int64_t ConvolutionShape::all(int64_t Axis::* extent) const {
  int64_t product = 1;
  for (const Axis& axis : axes) product *= axis.*extent;
  return product;
}

std::optional<ConvolutionShape> shape_convolution(const ir::Operation& operation) {
  constexpr std::array<std::string_view, 3> names{"convolution", "convolution_input_gradient",
                                                  "convolution_weight_gradient"};
  const ir::Call* call = operation.call();
  if (call == nullptr || operation.inputs.size() != 2) return std::nullopt;
  const auto position = std::ranges::find(names, call->name) - names.begin();
  const DType dtype = operation.outputs[0].dtype;
  const auto differs = [&](const Type& type) { return type.dtype != dtype; };
  if (position == std::ssize(names) || !is_floating(dtype) || std::ranges::any_of(operation.inputs, differs))
    return std::nullopt;
  const std::vector<int64_t>& n = call->attributes;
  ConvolutionShape shape{static_cast<ConvolutionShape::Result>(position), dtype, n[0], n[1], n[2], n[3]};
  for (size_t i = 4; i + 6 <= n.size(); i += 6)
    shape.axes.push_back({n[i], n[i + 1], n[i + 2], n[i + 3], n[i + 4], n[i + 5]});
  return shape;
}

}  // namespace weft::cpu
