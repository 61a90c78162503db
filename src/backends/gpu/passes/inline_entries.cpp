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

// More elements are stored sooner in packs.
constexpr int64_t most_stored = 1 << 16;

// A check must come before a Variable's first store. A large input may be overwritten meanwhile, and would
// then need a copy.
bool can_be_stored(const Node& entries, ValueId matrix) {
  const Operation& operation = *entries.operation;
  return operation.nest()->reductions.empty() && !has_checks(operation) &&
         std::ranges::count(entries.inputs, matrix) == 0 &&
         std::ranges::all_of(operation.inputs, [](const Type& type) { return type.size() <= most_stored; });
}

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

ValueId with_sums(Graph& graph, ValueId start, const ValueIds& entries) {
  const Type matrix = graph.values[start], column{matrix.dtype, {matrix.size(), 1}};
  const ValueId sums =
      graph.add({make_operation(ScatterAdd{}, graph.types_of(entries), {column}), entries})[0];
  TableBuilder b(graph, matrix.shape);
  return b.store(b.at(start, b.i) + b.at(sums, b.i, {matrix.shape}));
}

Node computing_entries(const Graph& graph, const Node& update, Node entries) {
  const Type& matrix = update.operation->outputs[0];
  ValueIds inputs{update.inputs[0]};
  Graph definition;
  const ValueId start = definition.add_input(matrix);
  for (ValueId& input : entries.inputs)
    input = definition.add_input(graph.values[inputs.emplace_back(input)]);
  const ValueIds given = definition.add({entries.operation, entries.inputs});
  const bool adds = update.operation->call_to<calls::UpdateRows>()->adds;
  definition.outputs = {adds ? with_sums(definition, start, given)
                             : with_rows_stored(definition, start, {matrix.size(), 1}, given[0], given[1])};
  std::vector<Type> types = definition.types_of(definition.inputs);
  Call call{calls::UpdateRows{.adds = adds, .computes_entries = true},
            std::make_shared<const Graph>(std::move(definition))};
  return {make_operation(std::move(call), std::move(types), {matrix}), inputs, update.outputs};
}

}  // namespace

Graph inline_entries(Graph graph) {
  const auto gains = [](const Node& node) {
    const auto* update = node.operation->call_to<calls::UpdateRows>();
    return update != nullptr && !update->computes_entries &&
           (update->adds || node.operation->inputs[2].size() <= most_stored);
  };
  if (std::ranges::none_of(graph.nodes, gains)) return graph;
  const std::vector<std::vector<int>> readers = consumers(graph);
  for (Node& node : std::exchange(graph.nodes, {})) {
    if (gains(node)) {
      Node entries = entries_of(graph, node, readers);
      if (node.operation->call_to<calls::UpdateRows>()->adds || can_be_stored(entries, node.inputs[0]))
        node = computing_entries(graph, node, std::move(entries));
    }
    graph.nodes.push_back(std::move(node));
  }
  return simplify(std::move(graph));
}

}  // namespace weft::gpu
