#include "ir/reach.hpp"

#include "ir/analysis.hpp"

namespace weft::ir {
namespace {

// Whether a slope that an earlier derivative built has one of the forms that the steep ones take.
bool is_steep_slope(const Nest& nest, ExprId id) {
  const auto& [op, dtype, args, payload] = nest.code[id];
  if (op == Op::neg) return is_steep_slope(nest, args[0]);
  return op == Op::div || op == Op::select || op == Op::mul || op == Op::pow;
}

// Where the choices at the top of an expression do not make it the constant zero.
Expr unmasked(Expr value) {
  Builder& builder = *value.builder;
  const Instruction top = builder.draft().code[value.id];
  if (top.op != Op::select)
    return builder.integer(top.op != Op::constant || top.number().real != 0 ? 1 : 0, bool_);
  const Expr condition{&builder, top.args[0]};
  const Expr first = unmasked({&builder, top.args[1]});
  const Expr second = unmasked({&builder, top.args[2]});
  return first.id == second.id ? first : (condition & first) | ((!condition) & second);
}

}  // namespace

bool may_be_steep(const Nest& nest, Op op, int which, ExprId b) {
  switch (op) {
    case Op::sqrt:
    case Op::log:
    case Op::log1p:
    case Op::asin:
    case Op::acos:
    case Op::acosh:
    case Op::atanh: return true;
    case Op::div: return which == 1 && nest.code[b].op != Op::constant;
    case Op::pow: return which == 0 && (nest.code[b].op != Op::constant || nest.code[b].number().real < 1);
    case Op::chain: return which == 0 && is_steep_slope(nest, b);
    default: return false;
  }
}

Expr reach_of(Op op, int which, const std::array<Expr, 3>& arguments, Expr flow, Expr reached) {
  switch (op) {
    case Op::select:
    case Op::relu:
    case Op::abs:
    case Op::max:
    case Op::min: return reached & unmasked(flow);
    // These hold the masks of an earlier derivative.
    case Op::scale: return reached & (arguments.at(1 - which) != 0);
    case Op::chain: return which == 0 ? reached : reached & (arguments[0] != 0);
    default: return reached;
  }
}

Expr reach_of_term(Op combine, Expr flow, Expr reached) {
  return combine == Op::max || combine == Op::min ? reached & unmasked(flow) : reached;
}

bool reads_everything(const Nest& nest, const Read& read) {
  LoopSet used = 0;
  for (size_t axis = 0; axis < read.view.size(); ++axis) {
    const auto& [constant, terms] = read.subscripts[axis];
    if (terms.empty() && read.view[axis] == 1) continue;
    if (constant != 0 || terms.size() != 1 || terms[0].coefficient != 1) return false;
    const Instruction& index = nest.code[terms[0].expr];
    if (index.op != Op::index || nest.extents[index.payload] != read.view[axis]) return false;
    if ((used & only_loop(index.payload)) != 0) return false;
    used |= only_loop(index.payload);
  }
  return true;
}

}  // namespace weft::ir
