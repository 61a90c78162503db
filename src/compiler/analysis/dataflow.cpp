#include "compiler/analysis/dataflow.hpp"

#include <algorithm>
#include <queue>

#include "core/check.hpp"

namespace weft::compiler {

using namespace ir;

std::vector<int> producers(const Graph& graph) {
  std::vector<int> found(graph.values.size(), no_node);
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    for (const ValueId output : graph.nodes[i].outputs) found[output] = static_cast<int>(i);
  }
  return found;
}

std::vector<std::vector<int>> consumers(const Graph& graph) {
  std::vector<std::vector<int>> found(graph.values.size());
  for (int i = 0; i < std::ssize(graph.nodes); ++i) {
    for (const ValueId input : graph.nodes[i].inputs) {
      if (found[input].empty() || found[input].back() != i) found[input].push_back(i);
    }
  }
  return found;
}

std::vector<bool> output_flags(const Graph& graph) {
  std::vector<bool> flags(graph.values.size());
  for (const ValueId output : graph.outputs) flags[output] = true;
  return flags;
}

std::vector<int> dependency_order(const std::vector<std::vector<int>>& waits_for) {
  std::vector<std::vector<int>> followers(waits_for.size());
  std::vector<size_t> waiting;
  std::priority_queue<int, std::vector<int>, std::greater<>> ready;
  for (int i = 0; i < std::ssize(waits_for); ++i) {
    waiting.push_back(waits_for[i].size());
    for (const int earlier : waits_for[i]) followers[earlier].push_back(i);
    if (waits_for[i].empty()) ready.push(i);
  }
  std::vector<int> order;
  while (!ready.empty()) {
    order.push_back(ready.top());
    ready.pop();
    for (const int follower : followers[order.back()]) {
      if (--waiting[follower] == 0) ready.push(follower);
    }
  }
  expect(order.size() == waits_for.size(), "dependencies have no cycle");
  return order;
}

void restore_order(Graph& graph) {
  const std::vector<int> producer = producers(graph);
  bool is_ordered = true;
  for (int i = 0; i < std::ssize(graph.nodes) && is_ordered; ++i)
    is_ordered =
        std::ranges::all_of(graph.nodes[i].inputs, [&](ValueId input) { return producer[input] < i; });
  if (is_ordered)
    return void(std::erase_if(graph.nodes, [](const Node& node) { return node.operation == nullptr; }));
  std::vector<std::vector<int>> waits_for;
  for (const Node& node : graph.nodes) {
    std::vector<int>& sources = waits_for.emplace_back();
    for (const ValueId input : node.inputs) {
      if (producer[input] != no_node) sources.push_back(producer[input]);
    }
  }
  std::vector<Node> nodes;
  for (const int i : dependency_order(waits_for)) {
    if (graph.nodes[i].operation != nullptr) nodes.push_back(std::move(graph.nodes[i]));
  }
  graph.nodes = std::move(nodes);
}

ValueIds internal_values(const Graph& graph, const std::vector<std::vector<int>>& readers,
                         const std::vector<int>& nodes) {
  const auto is_inside = [&](int reader) { return std::ranges::binary_search(nodes, reader); };
  ValueIds found;
  for (const int node : nodes) {
    for (const ValueId value : graph.nodes[node].outputs) {
      if (std::ranges::all_of(readers[value], is_inside) && std::ranges::count(graph.outputs, value) == 0)
        found.push_back(value);
    }
  }
  return found;
}

}  // namespace weft::compiler
