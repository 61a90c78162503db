#include "compiler/passes/collectives.hpp"

#include <algorithm>
#include <numeric>

#include "compiler/analysis/dataflow.hpp"

namespace weft::compiler {

ir::Graph start_collectives_early(ir::Graph graph) {
  // For each node, the first bucket that waits for it.
  std::vector<int64_t> needed_by(graph.nodes.size(), INT64_MAX);
  const std::vector<int> producer = producers(graph);
  for (size_t i = graph.nodes.size(); i-- > 0;) {
    const auto* collective = graph.nodes[i].operation->call_to<ir::calls::Collective>();
    if (collective != nullptr && collective->is_start) needed_by[i] = collective->bucket;
    for (const ir::ValueId input : graph.nodes[i].inputs) {
      if (producer[input] != no_node)
        needed_by[producer[input]] = std::min(needed_by[producer[input]], needed_by[i]);
    }
  }
  std::vector<size_t> order(graph.nodes.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t node) { return needed_by[node]; });
  std::vector<ir::Node> nodes;
  nodes.reserve(order.size());
  for (const size_t node : order) nodes.push_back(std::move(graph.nodes[node]));
  graph.nodes = std::move(nodes);
  return graph;
}

}  // namespace weft::compiler
