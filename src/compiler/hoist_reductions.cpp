#include <algorithm>
#include <utility>

#include "compiler/passes.hpp"
#include "compiler/rewrite.hpp"
#include "ir/tabulate.hpp"

namespace weft::compiler {
namespace {

using namespace ir;

// On a CPU, an epilogue on its own can run over the flattened result, and fill vectors that short rows
// cannot.
bool runs_better_flat(const Nest& nest, ExprId reduction, const std::vector<LoopSet>& scope,
                      const Target& target) {
  constexpr int64_t most_elements = 32768;  // which stay in the cache
  constexpr int least_expressions = 12;
  if (target.vector_lanes == 0 || nest.rank < 2 || nest.domain().back() % (8 * target.vector_lanes) == 0 ||
      element_count(nest.domain()) > most_elements || std::ssize(nest.code) - reduction < least_expressions) {
    return false;
  }
  for (ExprId id = 0; id < std::ssize(nest.code); ++id) {
    if (nest.code[id].op != Op::read || scope[id] != domain_loops(nest)) continue;
    if (!is_aligned(nest, nest.read_at(id)) && !flat_address(nest.read_at(id)).terms.empty()) return false;
  }
  return true;
}

ExprId choose_offset(const Node& node, const std::vector<LoopSet>& free, const Target& /*target*/) {
  // A smaller copy takes one block a moment, beside other work.
  constexpr int64_t least_elements = 16384;
  const Nest& nest = *node.operation->nest();
  if (nest.code[nest.results[0]].op != Op::read || element_count(nest.domain()) < least_elements)
    return no_expr;
  for (const Affine::Term& term : strided_address(nest, nest.read_at(nest.results[0])).indirect) {
    if (free[term.expr] == 0 && nest.code[term.expr].op != Op::read) return term.expr;
  }
  return no_expr;
}

ExprId choose_reduction(const Node& node, const std::vector<LoopSet>& free, const Target& target) {
  const Operation& operation = *node.operation;
  const Nest& nest = *operation.nest();
  if (nest.reductions.empty()) return no_expr;
  const int64_t largest = largest_table(operation);
  const std::vector<LoopSet> scope = scopes(nest);
  for (size_t id = 0; id < scope.size(); ++id) {
    if (nest.code[id].op == Op::reduce && free[id] != scope[id] && points(nest, free[id]) <= largest)
      return id;
  }
  const std::vector<ExprId> outer = outer_reductions(nest);
  if (outer.size() > 1 || runs_better_flat(nest, outer[0], scope, target)) return outer[0];
  // A library that cannot do the epilogue takes the product alone.
  return !target.bids(operation) && is_for_library(node, target) ? outer[0] : no_expr;
}

using Choose = decltype(&choose_reduction);

void add_hoisted(Graph& graph, Node node, const Target& target, Choose choose) {
  while (node.operation->nest() != nullptr) {
    const Nest& nest = *node.operation->nest();
    const std::vector<LoopSet> free = free_loops(nest);
    const ExprId chosen = choose(node, free, target);
    if (chosen == no_expr) break;
    Node table = table_of(node, chosen, free[chosen]);
    const Type type = table.operation->outputs[0];
    const ValueId stored = table.outputs.emplace_back(graph.add_value(type));
    add_hoisted(graph, std::move(table), target, choose);
    node = with_tables(node, {{chosen, free[chosen], stored, type}});
  }
  graph.nodes.push_back(std::move(node));
}

}  // namespace

Graph hoist_reductions(Graph graph, const Target& target) {
  for (Node& node : std::exchange(graph.nodes, {}))
    add_hoisted(graph, std::move(node), target, choose_reduction);
  return graph;
}

Graph hoist_offsets(Graph graph, const Target& target) {
  for (Node& node : std::exchange(graph.nodes, {}))
    add_hoisted(graph, std::move(node), target, choose_offset);
  return graph;
}

}  // namespace weft::compiler
