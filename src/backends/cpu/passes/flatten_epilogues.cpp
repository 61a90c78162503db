#include "backends/cpu/passes/passes.hpp"
#include "compiler/passes/passes.hpp"
#include "compiler/passes/rewrite.hpp"

namespace weft::cpu {
namespace {

using namespace ir;
using namespace compiler;

bool runs_better_flat(const Nest& nest, ExprId reduction, const Target& target) {
  const int64_t most_elements = target.cache(0.25) / itemsize(float32);
  constexpr int least_expressions = 12;
  if (nest.rank < 2 || nest.domain().back() % (8 * target.vector_lanes) == 0 ||
      element_count(nest.domain()) > most_elements || std::ssize(nest.code) - reduction < least_expressions) {
    return false;
  }
  const std::vector<LoopSet> scope = scopes(nest);
  for (ExprId id = 0; id < std::ssize(nest.code); ++id) {
    if (nest.code[id].op != Op::read || scope[id] != domain_loops(nest)) continue;
    if (!is_aligned(nest, nest.read_at(id)) && !flat_address(nest.read_at(id)).terms.empty()) return false;
  }
  return true;
}

}  // namespace

Graph flatten_epilogues(Graph graph, const Target& target) {
  return hoist(std::move(graph), [&](const Node& node, const std::vector<LoopSet>&) {
    const Nest& nest = *node.operation->nest();
    if (nest.reductions.empty()) return no_expr;
    const ExprId reduction = outer_reductions(nest).at(0);
    return runs_better_flat(nest, reduction, target) ? reduction : no_expr;
  });
}

}  // namespace weft::cpu
