#include <algorithm>
#include <utility>

#include "backends/gpu/passes/passes.hpp"
#include "backends/gpu/passes/tables.hpp"
#include "compiler/passes/inline_producers.hpp"
#include "compiler/passes/passes.hpp"

namespace weft::gpu {
namespace {

using namespace ir;
using namespace compiler;

// A nest that gives each element of the updates and its address, and takes in what nothing else reads.
Node entries_of(Graph& graph, const Node& update, const std::vector<std::vector<int>>& readers) {
  const Type& type = update.operation->inputs[2];
  TableBuilder b(graph, type.shape);
  graph.add(b.finish(b.i,
                     {b.position(update.inputs[1], b.i[0]) * type.shape[1] + b.i[1],
                      b.at(update.inputs[2], b.i, {type.shape})},
                     {{int64, {type.size()}}, {type.dtype, {type.size(), 1}}}));
  const auto is_own = [&](ValueId value) {
    return (value == update.inputs[1] || value == update.inputs[2]) && readers[value].size() == 1;
  };
  cut_for_inlining(graph, [&](const Node&, ValueId input) { return is_own(input); });
  inline_where(graph, [&](const Use& use) { return is_own(use.value); });
  Node entries = std::move(graph.nodes.back());
  graph.nodes.pop_back();
  return entries;
}

Node adding_entries(const Graph& graph, const Node& update, Node entries) {
  const Type& matrix = update.operation->outputs[0];
  ValueIds inputs{update.inputs[0]};
  Graph definition;
  const ValueId start = definition.add_input(matrix);
  for (ValueId& input : entries.inputs)
    input = definition.add_input(graph.values[inputs.emplace_back(input)]);
  const ValueIds given = definition.add({entries.operation, entries.inputs});
  const Type column{matrix.dtype, {matrix.size(), 1}};
  const ValueId sums =
      definition.add({make_operation(ScatterAdd{}, entries.operation->outputs, {column}), given})[0];
  TableBuilder b(definition, matrix.shape);
  definition.outputs = {b.store(b.at(start, b.i) + b.at(sums, b.i, {matrix.shape}))};
  std::vector<Type> types = definition.types_of(definition.inputs);
  Call call{calls::UpdateRows{.adds = true, .computes_entries = true},
            std::make_shared<const Graph>(std::move(definition))};
  return {make_operation(std::move(call), std::move(types), {matrix}), inputs, update.outputs};
}

}  // namespace

Graph inline_entries(Graph graph) {
  const auto adds = [](const Node& node) {
    const auto* update = node.operation->call_to<calls::UpdateRows>();
    return update != nullptr && update->adds && !update->computes_entries;
  };
  if (std::ranges::none_of(graph.nodes, adds)) return graph;
  const std::vector<std::vector<int>> readers = consumers(graph);
  for (Node& node : std::exchange(graph.nodes, {})) {
    if (adds(node)) node = adding_entries(graph, node, entries_of(graph, node, readers));
    graph.nodes.push_back(std::move(node));
  }
  return simplify(std::move(graph));
}

}  // namespace weft::gpu
