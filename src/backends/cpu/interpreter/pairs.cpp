#include "backends/cpu/interpreter/pairs.hpp"

#include <algorithm>
#include <utility>

#include "backends/cpu/interpreter/arithmetic.hpp"

namespace weft::cpu {
namespace {

using ir::ExprId;
using ir::LoopSet;
using ir::only_loop;
using ir::Op;

void find_short_term(const ir::Nest& nest, const LanePlanner& planner, ExprId reduction,
                     PairPacking& packing) {
  using Outer = ShortTerm::Outer;
  const Op combine = nest.reduction_at(reduction).combine;
  const DType dtype = nest.code[reduction].dtype;
  if (!is_floating(dtype)) return;
  const auto depends = [&](ExprId id, int loop) { return (planner.free_loops(id) & only_loop(loop)) != 0; };
  const auto is_operand = [&](ExprId id) {
    return !depends(id, packing.rows) || !depends(id, packing.columns) || !depends(id, packing.depth);
  };
  const auto is_fixed_row = [&](ExprId id) {
    return depends(id, packing.columns) && !depends(id, packing.depth);
  };
  ShortTerm term{binary_step(combine)};
  ExprId a = ir::no_expr, b = a, y = a, p = a, q = a, t = nest.code[reduction].args[0];
  const auto take_either = [&](const ir::Instruction& both, ExprId& operand) {
    const bool is_first = is_operand(both.args[0]);
    operand = both.args[is_first ? 0 : 1];
    t = both.args[is_first ? 1 : 0];
    return is_first;
  };
  if (const ir::Instruction& top = nest.code[t];
      top.op == Op::abs || (top.op == Op::mul && top.args[0] == top.args[1])) {
    term.outer = top.op == Op::abs ? Outer::abs : Outer::square;
    t = top.args[0];
  } else if (top.op == Op::scale) {
    term.outer = Outer::scale;
    take_either(top, p);
  } else if (top.op == Op::select && nest.code[top.args[0]].op == Op::lt) {
    const ir::Instruction &first = nest.code[top.args[0]], &rest = nest.code[top.args[2]];
    p = top.args[1];
    q = top.args[2];
    if (is_operand(q)) {
      term.outer = take_either(first, y) ? Outer::above : Outer::below;
    } else {
      const ir::Instruction opposite{Op::lt, bool_, {first.args[1], first.args[0], ir::no_expr}};
      if (rest.op != Op::select || nest.code[rest.args[0]] != opposite ||
          nest.code[rest.args[2]] != ir::Instruction{Op::constant, dtype})
        return;
      term.outer = Outer::order;
      t = top.args[0];
      q = rest.args[1];
    }
  }
  if (term.outer == Outer::scale && is_operand(t)) {
    term.inner = StepKind::load;
    a = depends(t, packing.columns) ? t : std::exchange(p, t);
    if (is_operand(nest.code[reduction].args[0])) return;
  } else {
    if (is_operand(t)) return;  // it is packed whole, and its parts are not
    const ir::Instruction& inner = nest.code[t];
    if (term.outer != Outer::order && inner.op != Op::add && inner.op != Op::sub && inner.op != Op::mul)
      return;
    const bool reversed = !depends(inner.args[0], packing.columns) || is_fixed_row(inner.args[1]);
    a = inner.args[reversed ? 1 : 0];
    b = inner.args[reversed ? 0 : 1];
    if (term.outer != Outer::order) term.inner = binary_step(inner.op, reversed);
    if (term.outer == Outer::order && reversed) std::swap(p, q);
  }
  packing.operands = {a, b, y, p, q};
  for (int place = 0; place < ShortTerm::places; ++place) {
    const ExprId id = packing.operands[place];
    if (id == ir::no_expr) continue;
    if (!is_operand(id) || nest.code[id].dtype != dtype) return;
    if (depends(id, packing.columns)) term.rows |= 1 << place;
    if (is_fixed_row(id)) term.fixed |= 1 << place;
  }
  // A row has room for a block of the nest's widest type.
  const bool is_widest =
      dtype == float64 || std::ranges::count(nest.code, float64, &ir::Instruction::dtype) == 0;
  if (is_widest && term_step(term, false, 1) != nullptr) packing.short_term = term;
}

}  // namespace

std::optional<PairPacking> plan_packing(const ir::Nest& nest, const LanePlanner& planner, ExprId reduction,
                                        int rows, int columns) {
  constexpr int longest_slice = 64;  // which also keeps sums accurate
  PairPacking packing{rows, columns, nest.reduction_at(reduction).loops[0],
                      std::min(longest_slice, planner.block_lanes())};
  const LoopSet both = only_loop(rows) | only_loop(columns);
  if ((planner.free_loops(reduction) & both) != both) return std::nullopt;
  std::vector<bool> is_needed(nest.code.size());
  is_needed[nest.code[reduction].args[0]] = true;
  for (ExprId id = reduction; id >= 0; --id) {
    const LoopSet free = planner.free_loops(id);
    if (!is_needed[id] || (free & only_loop(packing.depth)) == 0) continue;
    if ((free & both) == both) {
      if (nest.code[id].op == Op::read) return std::nullopt;
      ir::for_each_argument(nest, id, [&](ExprId argument) { is_needed[argument] = true; });
    } else if ((free & only_loop(columns)) != 0) {
      packing.panels.push_back(id);
    } else {
      packing.sides.push_back(id);
    }
  }
  if (packing.panels.empty()) return std::nullopt;
  find_short_term(nest, planner, reduction, packing);
  // A short term does not hide the wait for panels that have left the first-level cache.
  if (packing.short_term && packing.panels.size() > 1)
    packing.slice = std::min<int64_t>(packing.slice, longest_slice / 2);
  for (const ExprId id : packing.sides) packing.row_bytes += packing.slice * lane_bytes(nest.code[id].dtype);
  return packing;
}

}  // namespace weft::cpu
