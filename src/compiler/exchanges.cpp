#include "compiler/exchanges.hpp"

#include <algorithm>
#include <numeric>

#include "compiler/rewrite.hpp"

namespace weft::compiler {
namespace {

void start_early(ir::Graph& graph) {
  // For each node, the first bucket that waits for it.
  std::vector<int64_t> needed_by(graph.nodes.size(), INT64_MAX);
  const std::vector<int> producer = producers(graph);
  for (size_t i = graph.nodes.size(); i-- > 0;) {
    const std::optional<Exchange> exchange = as_exchange(*graph.nodes[i].operation);
    if (exchange && exchange->is_start) needed_by[i] = exchange->bucket;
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
}

}  // namespace

std::optional<Exchange> as_exchange(const ir::Operation& operation) {
  const ir::Call* call = operation.call();
  if (call == nullptr || (call->name != all_reduce_start && call->name != all_reduce_finish))
    return std::nullopt;
  return Exchange{call->attributes[0], call->attributes[1], call->name == all_reduce_start};
}

void prepare_exchanges(ir::Graph& graph, Target& target) {
  const auto is_exchange = [](const ir::Node& node) { return as_exchange(*node.operation).has_value(); };
  if (std::ranges::none_of(graph.nodes, is_exchange)) return;
  start_early(graph);
  target.bidder = [own = target.bidder](const ir::Operation& operation, const Numerics& numerics) {
    return as_exchange(operation) || (own && own(operation, numerics));
  };
  target.demander = [own = target.demander](const ir::Operation& operation, const Numerics& numerics) {
    return as_exchange(operation) || !own ? std::vector<Demand>() : own(operation, numerics);
  };
}

}  // namespace weft::compiler
