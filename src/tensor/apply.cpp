#include "tensor/apply.hpp"

#include <algorithm>

#include "core/check.hpp"
#include "tensor/naming.hpp"
#include "tensor/trace.hpp"

namespace weft::detail {

Placement common_placement(std::string_view function, std::span<const Tensor> tensors) {
  if (tensors.empty()) return placement_for(std::nullopt);
  Placement common = placement_of(tensors[0]);
  for (const Tensor& tensor : tensors.subspan(1)) {
    const Placement other = placement_of(tensor);
    if (common.placed && other.placed && common.device != other.device) {
      fail<ValueError>("{}: one operand is on {} and another on {}. Move one of them with to().", function,
                       common.device.name(), other.device.name());
    }
    if (common.placed || other == common) continue;
    // Among tensors that follow, a plain number on the host must not pull the others there.
    const bool leads = other.placed || (!tensor.state().weak && other.device.kind() != Device::Kind::cpu);
    if (leads) common = other;
  }
  return common;
}

Tensors apply(const ir::OperationPtr& operation, std::span<const Tensor> inputs, Placement placement,
              bool weak) {
  for (const Tensor& input : inputs) {
    if (input.state().recipe == nullptr || weak || !is_tracing()) continue;
    check_alive(input);
    if (Tensor result = input.state().recipe->restate(operation, inputs, placement); result.defined())
      return {result};
  }
  return Context::apply(operation, inputs, placement, weak);
}

Tensor moved(const Tensor& tensor, Placement placement) {
  return placement_of(tensor) == placement ? tensor : Context::rename(tensor, placement);
}

Tensor with_shape(const Tensor& tensor, const Shape& shape) {
  return tensor.shape() == shape ? tensor : reinterpreted(tensor, {tensor.dtype(), shape});
}

Tensor reinterpreted(const Tensor& tensor, const Type& type) {
  if (type_of(tensor) == type) return tensor;
  const ir::Node node = ir::reinterpret_node(0, type_of(tensor), type);
  return apply(node.operation, {&tensor, node.inputs.size()}, placement_of(tensor), tensor.state().weak)[0];
}

Tensor converted(const Tensor& tensor, DType dtype) {
  if (tensor.dtype() == dtype && !tensor.state().weak) return tensor;
  const FunctionName name("astype");
  ir::Builder builder;
  const ir::Exprs domain = builder.loops(tensor.shape());
  const ir::Expr value = cast(builder.read(0, type_of(tensor), domain), dtype);
  const ir::Node node = builder.finish(domain, {value}, {{dtype, tensor.shape()}});
  return apply(node.operation, {&tensor, node.inputs.size()}, placement_of(tensor))[0];
}

Tensor strengthened(const Tensor& tensor) {
  return tensor.state().weak ? converted(tensor, of_kind(tensor.dtype(), default_dtype())) : tensor;
}

Tensor weakened(const Tensor& tensor) {
  if (tensor.state().weak) return tensor;
  const ir::Node node = ir::copy_node(0, type_of(tensor), tensor.shape());
  return apply(node.operation, {&tensor, node.inputs.size()}, placement_of(tensor), true)[0];
}

bool stays_weak(DType result, std::span<const Tensor> inputs) {
  const auto is_weak = [](const Tensor& input) { return input.state().weak; };
  const auto has_width = [&](const Tensor& input) { return is_floating(input.dtype()) && !is_weak(input); };
  return real_type(result) == float64 && std::ranges::any_of(inputs, is_weak) &&
         std::ranges::none_of(inputs, has_width);
}

Tensors with_widths(Tensors results, const Tensors& arguments) {
  const auto is_wide = [](const Tensor& tensor) {
    return real_type(tensor.dtype()) == float64 && !tensor.state().weak;
  };
  const bool meets_float64 = std::ranges::any_of(results, is_wide) || std::ranges::any_of(arguments, is_wide);
  for (Tensor& result : results) {
    if (result.state().weak && (meets_float64 || result.ndim() > 0))
      result = converted(result, of_kind(result.dtype(), meets_float64 ? float64 : default_dtype()));
  }
  return results;
}

Tensor filled(const Type& type, double value, Placement placement) {
  TensorNest nest("full");
  return nest.run(nest.loops(type.shape), nest.real(value, type.dtype), type, placement);
}

Tensors replay(const ir::Graph& graph, std::span<const Tensor> inputs, Placement placement) {
  const ir::Node* node = graph.nodes.data();
  Tensors outputs =
      ir::interpret(graph, inputs, [&](const ir::OperationPtr& operation, const Tensors& arguments) {
        const CommonName as_traced(graph.origin_of((node++)->outputs[0]), false);
        return detail::apply(operation, arguments, placement);
      });
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i].defined()) outputs[i] = reinterpreted(outputs[i], graph.values[graph.outputs[i]]);
  }
  return outputs;
}

ir::Expr TensorNest::at(const Tensor& tensor, const ir::Exprs& subscripts, const ir::ReadOptions& options) {
  const auto is_it = [&](const Tensor& other) { return &other.state() == &tensor.state(); };
  const auto source = std::ranges::find_if(tensors_, is_it) - tensors_.begin();
  if (source == std::ssize(tensors_)) tensors_.push_back(tensor);
  return read(static_cast<ir::ValueId>(source), type_of(tensor), subscripts, options);
}

ir::Expr TensorNest::broadcast_at(const Tensor& tensor, const ir::Exprs& indices) {
  ir::Exprs subscripts(indices.end() - tensor.ndim(), indices.end());
  for (size_t axis = 0; axis < subscripts.size(); ++axis) {
    if (tensor.shape()[axis] == 1) subscripts[axis] = integer(0);
  }
  return at(tensor, subscripts);
}

Tensors TensorNest::inputs_of(const ir::Node& node) const {
  Tensors inputs;
  for (const ir::ValueId source : node.inputs) inputs.push_back(tensors_[source]);
  return inputs;
}

Tensor TensorNest::run(const ir::Exprs& domain, ir::Expr result, const Type& type,
                       std::optional<Placement> placement) {
  return run_all(domain, {result}, type, placement)[0];
}

Tensors TensorNest::run_all(const ir::Exprs& domain, ir::Exprs results, const Type& type,
                            std::optional<Placement> placement) {
  const FunctionName name(function_);
  for (ir::Expr& result : results) result = cast(result, type.dtype);
  const ir::Node node = finish(domain, results, std::vector(results.size(), type));
  return detail::apply(node.operation, inputs_of(node),
                       placement ? *placement : common_placement(function_, tensors_),
                       stays_weak(node.operation->outputs[0].dtype, tensors_));
}

}  // namespace weft::detail
