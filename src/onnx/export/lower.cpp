// Graphs, scatters and loops.
#include "onnx/export/lower.hpp"

#include <algorithm>

#include "core/check.hpp"
#include "ir/merge_rule.hpp"

namespace weft::onnx {
namespace {

std::vector<bool> live_nodes(const ir::Graph& graph) {
  std::vector<bool> is_used(graph.values.size()), is_live(graph.nodes.size());
  for (const ir::ValueId output : graph.outputs) is_used[output] = true;
  for (size_t i = graph.nodes.size(); i-- > 0;) {
    is_live[i] = std::ranges::any_of(graph.nodes[i].outputs,
                                     [&](ir::ValueId value) -> bool { return is_used[value]; });
    for (const ir::ValueId input : graph.nodes[i].inputs) is_used[input] = is_used[input] || is_live[i];
  }
  return is_live;
}

Array scatter_sum(Draft& d, const ir::Operation& operation, const Arrays& inputs) {
  const Type& type = operation.outputs[0];
  if (operation.inputs[0].size() == 0) return d.full(0, type);
  const Type sums{compute_type(type.dtype), type.shape};
  const Array rows = d.reshape(inputs[0], {operation.inputs[0].size(), 1});
  const Array updates = d.cast(d.reshape(inputs[1], operation.inputs[1].shape), sums.dtype);
  // ONNX Runtime's ScatterND shares the rows among threads that do not wait for each other.
  const Array total = d.add("ScatterElements", {d.full(0, sums), d.expand(rows, updates.shape), updates},
                            sums, {{"reduction", "add"}});
  return d.cast(total, type.dtype);
}

Array exactly(Draft& d, const Array& x, const Type& type) {
  return d.cast(d.reshape(x, type.shape), type.dtype);
}

Type stacked(const ir::Loop& loop, Type type) {
  type.shape.insert(type.shape.begin(), loop.length);
  return type;
}

}  // namespace

void cannot_export(std::string_view what) {
  fail<ValueError>("export: ONNX has no operator for {}. Compute that outside the function, and pass it in.",
                   what);
}

Arrays Lowering::graph(const ir::Graph& traced, const Arrays& inputs) {
  Arrays values(traced.values.size());
  const auto collect = [&](const ir::ValueIds& ids) {
    Arrays found;
    for (const ir::ValueId id : ids) found.push_back(values[id]);
    return found;
  };
  for (size_t i = 0; i < inputs.size(); ++i) values[traced.inputs[i]] = inputs[i];
  const std::vector<bool> is_live = live_nodes(traced);
  for (size_t i = 0; i < traced.nodes.size(); ++i) {
    if (!is_live[i]) continue;
    const ir::Node& node = traced.nodes[i];
    const Arrays results = operation(node.operation, collect(node.inputs));
    for (size_t k = 0; k < results.size(); ++k) values[node.outputs[k]] = results[k];
  }
  return collect(traced.outputs);
}

Arrays Lowering::operation(const ir::OperationPtr& operation, const Arrays& inputs) {
  const auto is_empty = [](const Type& type) { return type.size() == 0; };
  if (std::ranges::all_of(operation->outputs, is_empty)) {
    Arrays nothing;
    for (const Type& type : operation->outputs) nothing.push_back(draft.full(0, type));
    return nothing;
  }
  if (ir::has_rule(*operation)) return graph(ir::with_plain_reductions(operation), inputs);
  if (operation->nest() != nullptr) return lower_nest(draft, operation, inputs);
  if (operation->scatter() != nullptr) return {scatter_sum(draft, *operation, inputs)};
  if (operation->loop() != nullptr) return loop(*operation, inputs);
  if (std::ranges::none_of(operation->inputs, is_empty)) {
    if (Arrays results = call(*operation, inputs); !results.empty()) return results;
  }
  return graph(*operation->call()->definition, inputs);
}

Arrays Lowering::loop(const ir::Operation& operation, const Arrays& inputs) {
  const ir::Loop& loop = *operation.loop();
  if (loop.is_dynamic) return dynamic_loop(loop, inputs);
  const ir::Graph& body = *loop.body;
  const int own = loop.carries + loop.sliced_inputs;
  Arrays given, parameters, arguments = inputs;
  for (int i = 0; i < own; ++i) {
    const Type& type = body.values[body.inputs[i]];
    given.push_back(exactly(draft, inputs[i], i < loop.carries ? type : stacked(loop, type)));
    parameters.push_back(arguments[i] = draft.declare(type));
  }
  if (loop.sliced_inputs == 0) {
    given.push_back(draft.range(loop.length));
    parameters.push_back(draft.declare({int64, {}}));
  }
  std::vector<Type> types = body.types_of(body.outputs);
  std::copy_n(body.types_of(body.inputs).begin(), loop.carries, types.begin());
  const GraphPtr step = draft.nested(parameters, [&] {
    Arrays results = graph(body, arguments);
    for (size_t i = 0; i < results.size(); ++i) results[i] = exactly(draft, results[i], types[i]);
    return results;
  });
  std::transform(types.begin() + loop.carries, types.end(), types.begin() + loop.carries,
                 [&](const Type& type) { return stacked(loop, type); });
  const int64_t sliced = std::ssize(given) - loop.carries, slices = std::ssize(types) - loop.carries;
  Attributes attributes{{"body", step}, {"num_scan_inputs", sliced}};
  if (loop.reverse) attributes["scan_input_directions"] = Ints(sliced, 1);
  if (loop.reverse && slices > 0) attributes["scan_output_directions"] = Ints(slices, 1);
  return draft.add_several("Scan", given, types, attributes);
}

/// Its first carry is the position of the next step. The stacked results are further carries.
Arrays Lowering::dynamic_loop(const ir::Loop& loop, const Arrays& inputs) {
  const ir::Graph& body = *loop.body;
  std::vector<Type> types = body.types_of(body.outputs);
  std::copy_n(body.types_of(body.inputs).begin(), loop.carries, types.begin());
  Arrays given(2), parameters{draft.declare({int64, {}}), draft.declare({bool_, {}})};
  for (int i = 0; i < std::ssize(types); ++i) {
    if (i >= loop.carries) types[i] = stacked(loop, types[i]);
    given.push_back(i < loop.carries ? exactly(draft, inputs[i], types[i]) : draft.full(0, types[i]));
    parameters.push_back(draft.declare(types[i]));
  }
  const auto goes_on = [&](const Array& position) {
    return draft.apply("LessOrEqual", {draft.integer(0), position}, bool_);
  };
  if (loop.length != ir::Loop::unlimited) given[0] = draft.integer(loop.length);
  given[1] = goes_on(given[2]);
  const GraphPtr step = draft.nested(parameters, [&] {
    const Array& position = parameters[2];
    Arrays arguments = inputs;
    std::copy_n(parameters.begin() + 2, loop.carries, arguments.begin());
    for (int i = loop.carries; i < loop.carries + loop.sliced_inputs; ++i)
      arguments[i] =
          draft.gather(exactly(draft, inputs[i], stacked(loop, body.values[body.inputs[i]])), 0, position);
    Arrays results = graph(body, arguments);
    for (int i = 0; i < std::ssize(types); ++i) {
      Type one = types[i];
      if (i >= loop.carries) one.shape[0] = 1;
      results[i] = exactly(draft, results[i], one);
      if (i >= loop.carries)
        results[i] = draft.add("ScatterND", {parameters[2 + i], draft.reshape(position, {1, 1}), results[i]},
                               types[i]);
    }
    results.insert(results.begin(), goes_on(results[0]));
    return results;
  });
  // ONNX Runtime wants the ranks of the step and the condition.
  step->inputs[0].shape.emplace();
  step->inputs[1].shape.emplace();
  return draft.add_several("Loop", given, types, {{"body", step}});
}

}  // namespace weft::onnx
