#include "ir/recomputed.hpp"

#include <algorithm>

namespace weft::ir {

Recomputed::Recomputed(const Operation& operation, const std::vector<bool>& wanted)
    : operation_(operation),
      nest_(*operation.nest()),
      root_(nest_.results[0]),
      loops_(builder_.loops(nest_.extents)) {
  for (size_t id = 0; id < nest_.code.size(); ++id) {
    values_.push_back(forward(id));
    bool active = nest_.code[id].op == Op::read && wanted[nest_.read_at(id).input];
    for_each_argument(nest_, id, [&](ExprId argument) { active |= active_[argument]; });
    active_.push_back(active && is_floating(nest_.code[id].dtype));
  }
  if (output_stands_for_root()) values_[root_] = at_domain(operation.inputs.size());
}

Expr Recomputed::at_domain(size_t source) {
  const Shape domain(nest_.domain().begin(), nest_.domain().end());
  return builder_.read(source, operation_.outputs[0], {loops_.begin(), loops_.begin() + nest_.rank},
                       {domain});
}

Expr Recomputed::read_from(ExprId id, size_t source) {
  const Read& read = nest_.read_at(id);
  Exprs subscripts;
  for (const auto& [constant, terms] : read.subscripts) {
    Expr& subscript = subscripts.emplace_back(builder_.integer(constant));
    for (const auto& [expr, coefficient] : terms) subscript = subscript + values_[expr] * coefficient;
  }
  return builder_.read(source, operation_.inputs[read.input], subscripts, {read.view, read.padded});
}

std::array<Expr, 3> Recomputed::arguments(ExprId id) const {
  std::array<Expr, 3> found;
  for (int i = 0; i < arity(nest_.code[id].op); ++i) found[i] = values_[nest_.code[id].args[i]];
  return found;
}

Exprs Recomputed::reduced_loops(ExprId id) const {
  Exprs loops;
  for (const int loop : nest_.reduction_at(id).loops) loops.push_back(loops_[loop]);
  return loops;
}

bool Recomputed::is_summed_product(ExprId id) const {
  const auto& [op, dtype, args, payload] = nest_.code[id];
  const auto is_its_sum = [&](const Instruction& user) {
    return user.op == Op::reduce && user.args[0] == id;
  };
  return op == Op::mul && args[0] != args[1] && nest_.code[args[0]].op == Op::read &&
         nest_.code[args[1]].op == Op::read && std::ranges::any_of(nest_.code, is_its_sum);
}

// An extreme that was rounded to a half type no longer equals its winner, unless that had the type already.
bool Recomputed::output_stands_for_root() const {
  const Instruction& root = nest_.code[root_];
  const DType stored = operation_.outputs[0].dtype;
  if (root.op != Op::reduce) return arity(root.op) > 0;
  if (!is_half(stored) || nest_.reduction_at(root_).combine == Op::mul) return true;
  const ExprId body = root.args[0];
  return nest_.code[body].op == Op::read && operation_.inputs[nest_.read_at(body).input].dtype == stored;
}

// Unlike a Copier, this keeps the reductions' loops, which derivatives are summed over.
Expr Recomputed::forward(ExprId id) {
  const Instruction& instruction = nest_.code[id];
  const auto [a, b, c] = arguments(id);
  switch (instruction.op) {
    case Op::constant: return builder_.constant(instruction.number(), instruction.dtype);
    case Op::index: return loops_[instruction.payload];
    case Op::cast: return cast(a, instruction.dtype);
    case Op::reduce: return builder_.reduce(nest_.reduction_at(id).combine, reduced_loops(id), a);
    case Op::read: return read_from(id, nest_.read_at(id).input);
    default: return apply(instruction.op, a, b, c);
  }
}

}  // namespace weft::ir
