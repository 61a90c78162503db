#include <algorithm>
#include <ranges>
#include <utility>

#include "compiler/passes/passes.hpp"
#include "compiler/passes/rewrite.hpp"

namespace weft::compiler {
namespace {

using namespace ir;

template <class Item>
std::vector<Item> chosen(const std::vector<Item>& items, const std::vector<bool>& keep) {
  std::vector<Item> kept;
  for (size_t i = 0; i < items.size(); ++i) {
    if (keep[i]) kept.push_back(items[i]);
  }
  return kept;
}

std::vector<bool> flags_at(const std::vector<bool>& flags, const ValueIds& values) {
  std::vector<bool> found;
  for (const ValueId value : values) found.push_back(flags[value]);
  return found;
}

std::vector<bool> prune(Graph& graph);

Node pruned(const Node& node, std::vector<bool> outputs) {
  Loop loop = *node.operation->loop();
  Graph body;
  std::vector<bool> inputs;
  if (loop.is_dynamic) outputs[0] = true;
  // A carry is needed if the next step needs it.
  for (bool grew = true; std::exchange(grew, false);) {
    body = *loop.body;
    body.outputs = chosen(body.outputs, outputs);
    inputs = flags_at(prune(body), body.inputs);
    for (int i = 0; i < loop.carries; ++i) {
      grew |= inputs[i] && !outputs[i];
      inputs[i] = outputs[i] = inputs[i] || outputs[i];
    }
  }
  body.inputs = chosen(body.inputs, inputs);
  const auto slices = inputs.begin() + loop.carries;
  loop.sliced_inputs = static_cast<int>(std::count(slices, slices + loop.sliced_inputs, true));
  loop.carries = static_cast<int>(std::count(inputs.begin(), slices, true));
  loop.body = std::make_shared<const Graph>(std::move(body));
  return {make_operation(std::move(loop), chosen(node.operation->inputs, inputs),
                         chosen(node.operation->outputs, outputs)),
          chosen(node.inputs, inputs), chosen(node.outputs, outputs)};
}

// Drops dead nodes too, and tells which values are still needed.
std::vector<bool> prune(Graph& graph) {
  std::vector<bool> live = output_flags(graph);
  for (Node& node : std::views::reverse(graph.nodes)) {
    if (std::ranges::none_of(node.outputs, [&](ValueId output) { return live[output]; })) {
      node.operation = nullptr;
      continue;
    }
    if (node.operation->loop() != nullptr) node = pruned(node, flags_at(live, node.outputs));
    for (const ValueId input : node.inputs) live[input] = true;
  }
  std::erase_if(graph.nodes, [](const Node& node) { return node.operation == nullptr; });
  return live;
}

}  // namespace

Graph remove_dead_code(Graph graph) {
  prune(graph);
  return graph;
}

}  // namespace weft::compiler
