#include <algorithm>
#include <utility>

#include "compiler/passes/passes.hpp"
#include "compiler/passes/rewrite.hpp"
#include "ir/merge_rule.hpp"
#include "ir/tabulate.hpp"

namespace weft::compiler {
namespace {

using namespace ir;

ExprId choose_reduction(const Node& node, const std::vector<LoopSet>& free, const Bidder& bidder) {
  const Operation& operation = *node.operation;
  const Nest& nest = *operation.nest();
  if (nest.reductions.empty() || has_rule(operation)) return no_expr;
  const int64_t largest = largest_table(operation);
  const std::vector<LoopSet> scope = scopes(nest);
  for (size_t id = 0; id < scope.size(); ++id) {
    if (nest.code[id].op == Op::reduce && free[id] != scope[id] && points(nest, free[id]) <= largest)
      return id;
  }
  const std::vector<ExprId> outer = outer_reductions(nest);
  if (outer.size() > 1) return outer[0];
  // A library that cannot do the epilogue takes the product alone.
  return !bidder.bids(operation) && is_for_library(node, bidder) ? outer[0] : no_expr;
}

void add_hoisted(Graph& graph, Node node, const ChooseHoisted& choose) {
  while (node.operation->nest() != nullptr) {
    const Nest& nest = *node.operation->nest();
    const std::vector<LoopSet> free = free_loops(nest);
    const ExprId chosen = choose(node, free);
    if (chosen == no_expr) break;
    Node table = table_of(node, chosen, free[chosen]);
    const Type type = table.operation->outputs[0];
    const ValueId stored = table.outputs.emplace_back(graph.add_value(type));
    add_hoisted(graph, std::move(table), choose);
    node = with_tables(node, {{chosen, free[chosen], stored, type}});
  }
  graph.nodes.push_back(std::move(node));
}

}  // namespace

Graph hoist(Graph graph, const ChooseHoisted& choose) {
  for (Node& node : std::exchange(graph.nodes, {})) add_hoisted(graph, std::move(node), choose);
  return graph;
}

Graph hoist_reductions(Graph graph, const Bidder& bidder) {
  return hoist(std::move(graph), [&](const Node& node, const std::vector<LoopSet>& free) {
    return choose_reduction(node, free, bidder);
  });
}

}  // namespace weft::compiler
