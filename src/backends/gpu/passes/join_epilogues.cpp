#include <algorithm>

#include "backends/gpu/passes/passes.hpp"
#include "compiler/passes/passes.hpp"
#include "compiler/passes/rewrite.hpp"

namespace weft::gpu {
namespace {

using namespace ir;
using namespace compiler;

bool is_epilogue_of(const Node& reader, ValueId value, const Type& type) {
  const Nest* nest = reader.operation->nest();
  return nest != nullptr && nest->reductions.empty() && reader.outputs.size() == 1 &&
         !has_checks(*reader.operation) && reader.operation->outputs[0].size() == type.size() &&
         reads_in_place(reader, value);
}

// Its inputs are the call's, and then the epilogue's others.
Node call_with_epilogue(const Graph& graph, const Node& call, Node epilogue) {
  ValueIds inputs = call.inputs;
  Graph definition;
  for (const ValueId input : inputs) definition.add_input(graph.values[input]);
  const ValueId result = definition.add({call.operation, definition.inputs})[0];
  for (ValueId& input : epilogue.inputs) {
    const bool is_result = input == call.outputs[0];
    if (!is_result) inputs.push_back(input);
    input = is_result ? result : definition.add_input(graph.values[input]);
  }
  definition.outputs = definition.add({epilogue.operation, epilogue.inputs});
  Call both{calls::WithEpilogue{}, std::make_shared<const Graph>(std::move(definition))};
  return {make_operation(std::move(both), graph.types_of(inputs), epilogue.operation->outputs), inputs,
          epilogue.outputs};
}

}  // namespace

Graph join_epilogues(Graph graph, const Bidder& bidder) {
  const auto is_call = [](const Node& node) { return node.operation->call() != nullptr; };
  if (std::ranges::none_of(graph.nodes, is_call)) return graph;
  const std::vector<std::vector<int>> readers = consumers(graph);
  const std::vector<bool> is_output = output_flags(graph);
  for (Node& node : graph.nodes) {
    if (!is_call(node) || node.outputs.size() != 1) continue;
    const ValueId value = node.outputs[0];
    if (is_output[value] || readers[value].size() != 1) continue;
    Node& reader = graph.nodes[readers[value][0]];
    if (!is_epilogue_of(reader, value, graph.values[value])) continue;
    Node both = call_with_epilogue(graph, node, reader);
    if (!bidder.bids(*both.operation)) continue;
    reader = std::move(both);
    node = {};
  }
  std::erase_if(graph.nodes, [](const Node& node) { return node.operation == nullptr; });
  return graph;
}

}  // namespace weft::gpu
