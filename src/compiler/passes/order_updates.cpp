#include "compiler/passes/order_updates.hpp"

#include <algorithm>
#include <map>
#include <numeric>
#include <ranges>
#include <unordered_set>
#include <utility>

#include "compiler/passes/passes.hpp"
#include "compiler/passes/rewrite.hpp"
#include "ir/tabulate.hpp"

namespace weft::compiler {
namespace {

using namespace ir;

bool overwrites_first_input(const Operation& operation) {
  const auto* sum = operation.call_to<calls::RunningSum>();
  return sum != nullptr ? sum->looks_back : operation.call_to<calls::UpdateRows>() != nullptr;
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

// The rows of a Variable are written after every check. So a check leaves a nest that comes after the update,
// if it does not depend on that itself.
Graph with_early_checks(Graph graph, const std::vector<int>& updates) {
  std::unordered_set<ValueId> variables, later;
  for (const int input : updates) variables.insert(graph.inputs[input]);
  const auto is_later = [&](ValueId value) { return later.contains(value); };
  for (const Node& node : graph.nodes) {
    const bool writes_rows =
        node.operation->call_to<calls::UpdateRows>() != nullptr && variables.contains(node.inputs[0]);
    if (writes_rows || std::ranges::any_of(node.inputs, is_later))
      later.insert(node.outputs.begin(), node.outputs.end());
  }
  if (later.empty()) return graph;
  return hoist(std::move(graph), [&](const Node& node, const std::vector<LoopSet>& free) {
    const Nest& nest = *node.operation->nest();
    std::vector<bool> waits(nest.code.size());
    ExprId check = no_expr;
    for (ExprId id = 0; id < std::ssize(waits); ++id) {
      waits[id] = nest.code[id].op == Op::read && is_later(node.inputs[nest.read_at(id).input]);
      for_each_argument(nest, id, [&](ExprId argument) { waits[id] = waits[id] || waits[argument]; });
      if (is_check(nest.code[id].op) && !waits[id] &&
          points(nest, free[id]) <= largest_table(*node.operation))
        check = id;
    }
    return std::ranges::any_of(node.inputs, is_later) ? check : no_expr;
  });
}

class Orderer {
 public:
  Orderer(Graph graph, const Updates& updates)
      : ordered_{.graph = std::move(graph), .updates = updates.inputs.size()},
        graph_(ordered_.graph),
        producer_(producers(graph_)),
        readers_(consumers(graph_)),
        followers_(graph_.nodes.size()) {
    ordered_.after.resize(graph_.nodes.size());
    ordered_.home.resize(graph_.values.size());
    std::iota(ordered_.home.begin(), ordered_.home.end(), 0);
    for (int i = 0; i < std::ssize(graph_.nodes); ++i) {
      for (const ValueId output : graph_.nodes[i].outputs)
        followers_[i].insert(followers_[i].end(), readers_[output].begin(), readers_[output].end());
      if (!updates.are_carries && has_checks(*graph_.nodes[i].operation)) checks_.push_back(i);
    }
    // Each output gets a value of its own. Updates come last, and have the first choice.
    std::vector<int> unclaimed = producer_;
    for (ValueId& output : std::views::reverse(graph_.outputs)) {
      if (std::exchange(unclaimed[output], no_node) == no_node) output = copy(output);
    }
    for (size_t i = 0; i < updates.inputs.size(); ++i) {
      const ValueId input = graph_.inputs[updates.inputs[i]];
      variables_[input] = {graph_.outputs.size() - updates.inputs.size() + i, input};
      order_.push_back(input);
    }
  }

  OrderedGraph run(const Bidder& bidder, int64_t free_copy) {
    std::vector<int> runs;
    for (int node = 0; node < std::ssize(graph_.nodes); ++node) {
      if (overwrites_first_input(*graph_.nodes[node].operation) && !overwrite_matrix(node))
        runs.push_back(node);
    }
    for (const int node : std::views::reverse(runs))
      ordered_.home[graph_.nodes[node].inputs[0]] = ordered_.home[graph_.nodes[node].outputs[0]];
    for (const ValueId input : order_) overwrite_variable(input, bidder, free_copy);
    sort_nodes(ordered_);
    return std::move(ordered_);
  }

 private:
  struct Variable {
    size_t output;
    ValueId occupant;  // of its memory
  };

  ValueId copy(ValueId value) {
    const Type type = graph_.values[value];
    const auto node = static_cast<int>(graph_.nodes.size());
    readers_[value].push_back(node);
    if (producer_[value] != no_node) followers_[producer_[value]].push_back(node);
    followers_.emplace_back();
    readers_.emplace_back();
    producer_.push_back(node);
    ordered_.after.emplace_back();
    return ordered_.home.emplace_back(graph_.add(copy_node(value, type, {type.size()}))[0]);
  }

  void wait(int writer, const std::vector<int>& earlier) {
    for (const int other : earlier) {
      if (other == writer || std::ranges::count(ordered_.after[writer], other) > 0) continue;
      ordered_.after[writer].push_back(other);
      followers_[other].push_back(writer);
    }
  }

  std::vector<int> readers_and_checks(ValueId value) const {
    std::vector<int> nodes = readers_[value];
    nodes.insert(nodes.end(), checks_.begin(), checks_.end());
    return nodes;
  }

  // True if that matrix is a Variable.
  bool overwrite_matrix(int node) {
    const ValueIds inputs = graph_.nodes[node].inputs;
    const ValueId matrix = inputs[0], result = graph_.nodes[node].outputs[0];
    const auto variable = variables_.find(ordered_.home[matrix]);
    const bool is_variable = variable != variables_.end();
    const auto is_output = [&](ValueId value) { return std::ranges::count(graph_.outputs, value) > 0; };
    const auto overwrites_too = [&](int other) {
      const Node& later = graph_.nodes[other];
      return other > node && overwrites_first_input(*later.operation) && later.inputs[0] == matrix;
    };
    const bool is_free = is_variable ? !is_output(result) || graph_.outputs[variable->second.output] == result
                                     : producer_[matrix] != no_node;
    const std::vector<int> earlier = is_variable ? readers_and_checks(matrix) : readers_[matrix];
    if (!is_free || is_output(matrix) || std::ranges::count(inputs, matrix) > 1 ||
        std::ranges::any_of(readers_[matrix], overwrites_too) || reaches_any(followers_, node, earlier)) {
      const ValueId own = copy(matrix);
      graph_.nodes[node].inputs[0] = own;
      followers_.back().push_back(node);
      if (std::ranges::count(inputs, matrix) == 1) std::erase(readers_[matrix], node);
      return false;
    }
    wait(node, earlier);
    if (is_variable) {
      ordered_.home[result] = variable->first;
      variable->second.occupant = result;
    }
    return is_variable;
  }

  void overwrite_variable(ValueId input, const Bidder& bidder, int64_t free_copy) {
    const auto [output, old] = variables_[input];
    const ValueId fresh = graph_.outputs[output];
    if (fresh == old) return;
    const int writer = producer_[fresh];
    std::vector<int> earlier = readers_and_checks(old);
    if (old != input) earlier.push_back(producer_[old]);
    const bool others_wait = std::ranges::any_of(earlier, [&](int node) { return node != writer; });
    const Node& node = graph_.nodes[writer];
    const bool is_read =
        std::ranges::any_of(node.outputs, [&](ValueId value) { return !readers_[value].empty(); });
    const bool delays = free_copy > 0 && others_wait && is_read && graph_.values[old].size() <= free_copy;
    if (node.operation->nest() == nullptr || bidder.bids(*node.operation) || has_checks(*node.operation) ||
        !reads_in_place(node, old) || delays || reaches_any(followers_, writer, earlier))
      graph_.outputs[output] = copy(fresh);
    wait(producer_[graph_.outputs[output]], earlier);
    ordered_.home[graph_.outputs[output]] = input;
  }

  OrderedGraph ordered_;
  Graph& graph_;
  std::vector<int> producer_;
  std::vector<std::vector<int>> readers_, followers_;
  std::vector<int> checks_;
  std::map<ValueId, Variable> variables_;  // by their inputs
  ValueIds order_;
};

}  // namespace

OrderedGraph order_updates(Graph graph, const Updates& updates, const Bidder& bidder, int64_t free_copy) {
  return Orderer(updates.are_carries ? std::move(graph) : with_early_checks(std::move(graph), updates.inputs),
                 updates)
      .run(bidder, free_copy);
}

}  // namespace weft::compiler
