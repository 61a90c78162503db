#include "compiler/passes/order_updates.hpp"

#include <algorithm>
#include <numeric>
#include <unordered_set>
#include <utility>

#include "compiler/passes/rewrite.hpp"

namespace weft::compiler {
namespace {

using namespace ir;

ValueId add_copy(Graph& graph, ValueId value) {
  const Type type = graph.values[value];
  return graph.add(copy_node(value, type, {type.size()}))[0];
}

void give_outputs_own_values(Graph& graph) {
  std::vector<int> producer = producers(graph);
  // Updates come last, and get the first choice.
  for (size_t i = graph.outputs.size(); i-- > 0;) {
    ValueId& output = graph.outputs[i];
    if (std::exchange(producer[output], no_node) == no_node) output = add_copy(graph, output);
  }
}

bool reaches_any(const std::vector<std::vector<int>>& followers, int start, const std::vector<int>& goals) {
  std::unordered_set<int> seen;
  for (std::vector<int> open{start}; !open.empty();) {
    const int node = open.back();
    open.pop_back();
    for (const int follower : followers[node]) {
      if (seen.insert(follower).second) open.push_back(follower);
    }
  }
  return std::ranges::any_of(goals, [&](int goal) { return seen.contains(goal); });
}

void sort_nodes(OrderedGraph& ordered) {
  Graph& graph = ordered.graph;
  const std::vector<int> producer = producers(graph);
  std::vector<std::vector<int>> waits_for = ordered.after;
  for (size_t i = 0; i < waits_for.size(); ++i) {
    for (const ValueId input : graph.nodes[i].inputs) {
      if (producer[input] != no_node) waits_for[i].push_back(producer[input]);
    }
  }
  std::vector<int> place(waits_for.size());
  std::vector<Node> nodes;
  std::vector<std::vector<int>> after;
  for (const int i : dependency_order(waits_for)) {
    place[i] = static_cast<int>(nodes.size());
    nodes.push_back(std::move(graph.nodes[i]));
    for (int& earlier : after.emplace_back(std::move(ordered.after[i]))) earlier = place[earlier];
  }
  graph.nodes = std::move(nodes);
  ordered.after = std::move(after);
}

}  // namespace

OrderedGraph order_updates(Graph graph, const std::vector<int>& updates, const Bidder& bidder,
                           int64_t free_copy) {
  give_outputs_own_values(graph);
  const std::vector<int> producer = producers(graph);
  const std::vector<std::vector<int>> readers = consumers(graph);
  std::vector<std::vector<int>> followers(graph.nodes.size());
  std::vector<int> checks;
  for (int i = 0; i < std::ssize(graph.nodes); ++i) {
    for (const ValueId output : graph.nodes[i].outputs) {
      followers[i].insert(followers[i].end(), readers[output].begin(), readers[output].end());
    }
    if (has_checks(*graph.nodes[i].operation)) checks.push_back(i);
  }
  const std::vector<std::vector<int>> data_followers = followers;

  OrderedGraph ordered{.after = std::vector<std::vector<int>>(graph.nodes.size()), .updates = updates.size()};
  const size_t first_update = graph.outputs.size() - updates.size();
  for (size_t i = 0; i < updates.size(); ++i) {
    const ValueId old = graph.inputs[updates[i]];
    const ValueId fresh = graph.outputs[first_update + i];
    int writer = producer[fresh];
    std::vector<int> earlier = readers[old];
    earlier.insert(earlier.end(), checks.begin(), checks.end());
    const bool others_wait = std::ranges::any_of(earlier, [&](int node) { return node != writer; });
    const Node& node = graph.nodes[writer];
    const bool delays = free_copy > 0 && others_wait && !data_followers[writer].empty() &&
                        graph.values[old].size() <= free_copy;
    if (node.operation->nest() == nullptr || bidder.bids(*node.operation) || has_checks(*node.operation) ||
        !reads_in_place(node, old) || delays || reaches_any(followers, writer, earlier)) {
      graph.outputs[first_update + i] = add_copy(graph, fresh);
      writer = static_cast<int>(followers.size());
      followers.emplace_back();
      ordered.after.emplace_back();
    }
    for (const int other : earlier) {
      if (other == writer || std::ranges::count(ordered.after[writer], other) > 0) continue;
      ordered.after[writer].push_back(other);
      followers[other].push_back(writer);
    }
  }
  ordered.home.resize(graph.values.size());
  std::iota(ordered.home.begin(), ordered.home.end(), 0);
  for (size_t i = 0; i < updates.size(); ++i)
    ordered.home[graph.outputs[first_update + i]] = graph.inputs[updates[i]];
  ordered.graph = std::move(graph);
  sort_nodes(ordered);
  return ordered;
}

}  // namespace weft::compiler
