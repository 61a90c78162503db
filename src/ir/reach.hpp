// A gradient can be zero for two reasons. A branch that was not taken, or an element that was not read, is
// not *reached*, and gives zero whatever its slopes are. A gradient that is reached may still be zero, as
// that of cos(r) is at 0, and then its product with an infinite slope is NaN. This tells the two apart.
#pragma once

#include "ir/builder.hpp"

namespace weft::ir {

/// Whether the slope of op(a, b) by argument `which` can be infinite at a finite argument.
bool may_be_steep(const Nest& nest, Op op, int which, ExprId b);

/// Where `flow`, which `pull_back` gave for that argument, is reached, if the result is where `reached`
/// holds.
Expr reach_of(Op op, int which, const std::array<Expr, 3>& arguments, Expr flow, Expr reached);
/// The same for what `pull_back_reduction` gave.
Expr reach_of_term(Op combine, Expr flow, Expr reached);

/// Whether the read plainly takes every element of its input.
bool reads_everything(const Nest& nest, const Read& read);

}  // namespace weft::ir
