// Two passes that take arithmetic on indices out of the innermost loop.
#include <algorithm>
#include <bit>

#include "backends/cpu/passes/passes.hpp"
#include "compiler/passes/passes.hpp"
#include "compiler/passes/rewrite.hpp"

namespace weft::cpu {
namespace {

using namespace ir;
using namespace compiler;

constexpr int64_t least_steps = 4, least_repeats = 16, least_work = 1 << 17, largest_index_table = 1 << 16;

// The last one is part of no other.
ExprId choose_tabulated(const Node& node, const std::vector<LoopSet>& free) {
  const Nest& nest = *node.operation->nest();
  if (work(*node.operation) < least_work) return no_expr;
  const std::vector<LoopSet> scope = scopes(nest);
  std::vector<int64_t> steps(nest.code.size());
  // Sums and comparisons of indices tell the interpreter about strides and regions, which a table would hide.
  std::vector<bool> reads(nest.code.size()), is_curved(nest.code.size());
  ExprId found = no_expr;
  for (ExprId id = 0; id < std::ssize(nest.code); ++id) {
    const Op op = nest.code[id].op;
    reads[id] = op == Op::read || op == Op::reduce || op == Op::total;
    is_curved[id] = op == Op::floor_div || op == Op::mod || (op == Op::cast && nest.code[id].dtype == int64);
    steps[id] = op > Op::index ? 1 : 0;
    for_each_argument(nest, id, [&](ExprId argument) {
      reads[id] = reads[id] || reads[argument];
      is_curved[id] = is_curved[id] || is_curved[argument];
      steps[id] = std::min(steps[id] + steps[argument], least_steps);
    });
    if (reads[id] || !is_curved[id] || steps[id] < least_steps || free[id] == 0) continue;
    const LoopSet further_out = scope[id] & ~free[id] & (std::bit_floor(free[id]) - 1);
    if (points(nest, further_out) >= least_repeats && points(nest, free[id]) <= largest_index_table)
      found = id;
  }
  return found;
}

// 1 if no subscript divides the loop.
int64_t divisor_of(const Nest& nest, int loop) {
  constexpr int64_t most_unrolled = 4, least_lanes = 8;
  const std::vector<LoopSet> free = free_loops(nest);
  for (const Read& read : nest.reads) {
    for (const Affine::Term& term : strided_address(nest, read).indirect) {
      const auto& [op, dtype, args, payload] = nest.code[term.expr];
      if (op != Op::floor_div || (free[term.expr] & only_loop(loop)) == 0 ||
          nest.code[args[1]].op != Op::constant)
        continue;
      const int64_t divisor = nest.code[args[1]].payload, extent = nest.extents[loop];
      if (divisor > 1 && divisor <= most_unrolled && extent % divisor == 0 && extent >= least_lanes * divisor)
        return divisor;
    }
  }
  return 1;
}

}  // namespace

Graph cut_divided_loops(Graph graph) {
  for (Node& node : graph.nodes) {
    const Nest* nest = node.operation->nest();
    if (nest == nullptr || nest->rank == 0 || work(*node.operation) < least_work) continue;
    if (const int64_t divisor = divisor_of(*nest, nest->rank - 1); divisor > 1)
      node = with_loop_cut(node, nest->rank - 1, divisor);
  }
  return graph;
}

Graph tabulate_indices(Graph graph) { return hoist(std::move(graph), choose_tabulated); }

}  // namespace weft::cpu
