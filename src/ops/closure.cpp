#include "ops/closure.hpp"

#include "tensor/apply.hpp"

namespace weft::detail {

std::vector<TensorState> stand_ins_for(const Tensors& tensors) {
  std::vector<TensorState> states;
  for (const Tensor& tensor : tensors) {
    const TensorState& state = tensor.state();
    states.push_back(
        {.type = state.type, .placement = state.placement, .weak = state.weak, .lineage = state.lineage});
  }
  return states;
}

Traced trace_closure(std::string_view transform, const std::vector<TensorState>& arguments,
                     const FlatFunction& function) {
  return trace(transform, arguments,
               [&](const Tensors& inputs) { return with_widths(function(inputs), inputs); });
}

Tensors closed_inputs(const Traced& traced, Tensors arguments) {
  Tensors inputs = joined(std::move(arguments), traced.captures);
  for (const Variable& variable : traced.reads) inputs.push_back(variable.value());
  return inputs;
}

Placement placement_of(const Traced& traced) { return {device_of(traced), traced.device.has_value()}; }

Tensors deliver(const Traced& traced, Tensors outputs) {
  const size_t count = traced.results.size();
  for (size_t i = 0; i < traced.writes.size(); ++i) traced.writes[i].assign(outputs[count + i]);
  outputs.resize(count);
  for (size_t i = 0; i < count; ++i) {
    const Placement wanted = traced.results[i].placement;
    outputs[i] = moved(outputs[i], wanted.placed ? wanted : Placement{outputs[i].device()});
    if (traced.results[i].weak) outputs[i] = weakened(outputs[i]);
    if (is_traced(outputs[i])) outputs[i].state().lineage = traced.results[i].lineage;
  }
  return outputs;
}

Tensors apply_call(ir::Call call, const Tensors& inputs, Placement placement) {
  const ir::Graph& graph = *call.definition;
  if (graph.outputs.empty()) return {};
  std::vector<Type> input_types = graph.types_of(graph.inputs);
  std::vector<Type> output_types = graph.types_of(graph.outputs);
  return detail::apply(ir::make_operation(std::move(call), std::move(input_types), std::move(output_types)),
                       inputs, placement);
}

ir::Graph graph_from(std::span<const Tape::Entry> entries, Tensors& inputs, const Tensors& outputs) {
  ir::Graph graph;
  std::unordered_map<const TensorState*, ir::ValueId> values;
  for (const Tensor& input : inputs) values[&input.state()] = graph.add_input(type_of(input));
  const auto values_of = [&](const Tensors& tensors) {
    ir::ValueIds ids;
    for (const Tensor& tensor : tensors) {
      const auto [place, is_new] = values.try_emplace(&tensor.state());
      if (is_new) place->second = graph.add_input(type_of(inputs.emplace_back(tensor)));
      ids.push_back(place->second);
    }
    return ids;
  };
  for (const Tape::Entry& entry : entries) {
    ir::ValueIds results = values_of(entry.inputs);
    if (entry.operation != nullptr) results = graph.add({entry.operation, results});
    for (size_t i = 0; i < results.size(); ++i) values[&entry.outputs[i].state()] = results[i];
  }
  graph.outputs = values_of(outputs);
  return graph;
}

Tensor zeros_for(const Tensor& tensor) { return filled(type_of(tensor), 0, placement_of(tensor)); }

Tensors part(const Tensors& tensors, size_t first, size_t count) {
  const auto chosen = std::span(tensors).subspan(first, count);
  return {chosen.begin(), chosen.end()};
}

Tensors joined(Tensors first, const Tensors& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

}  // namespace weft::detail
