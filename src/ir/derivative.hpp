// The derivative of each scalar primitive and reduction, stated once.
#pragma once

#include "ir/builder.hpp"

namespace weft::ir {

/// What flows to argument `which` of y = op(a, b, c) when `g` flows to y; empty if nothing does. Where
/// `reached` holds (see reach.hpp), a zero in `g` times an infinite slope is NaN. Elsewhere, it is zero.
Expr pull_back(Op op, int which, const std::array<Expr, 3>& arguments, Expr y, Expr g, Expr reached = {});

/// The tangent of y = op(a, b, c), from those of its arguments. An empty one is zero. Where an argument
/// is `reached`, a zero in its tangent times an infinite slope is NaN.
Expr push_forward(Op op, const std::array<Expr, 3>& arguments, Expr y, const std::array<Expr, 3>& tangents,
                  const std::array<Expr, 3>& reached);

/// What flows to `a` in a * a, as one term and not two.
Expr pull_back_square(Expr a, Expr g);

/// Gives an expression with the same value, which it may have stored.
using Keep = std::function<Expr(Expr)>;

/// What flows to `body` at each step of y = combine(loops: body). What is the same at every step and dear to
/// compute goes through `keep`.
Expr pull_back_reduction(Op combine, const Exprs& loops, Expr body, Expr y, Expr g, const Keep& keep);

}  // namespace weft::ir
