#include "ir/derivative.hpp"

#include <numbers>

#include "ir/reach.hpp"
#include "ir/rounding.hpp"

namespace weft::ir {
namespace {

using std::numbers::inv_sqrtpi;
using std::numbers::sqrt2;

// Applies a rule that keeps zeros to g. If g is select(c, 0, x), that select stays outermost, where a sum can
// skip the term at no cost.
template <class Rule>
Expr under_mask(Expr g, const Rule& rule) {
  const Instruction outer = g.builder->draft().code[g.id];
  if (outer.op != Op::select) return rule(g);
  const std::optional<Number> masked = g.builder->constant_value({g.builder, outer.args[1]});
  if (!masked || masked->real != 0) return rule(g);
  return select(Expr{g.builder, outer.args[0]}, 0.0, rule(Expr{g.builder, outer.args[2]}));
}

// The gradient times a slope. A branch that was not taken may hold NaN, so a zero gradient stays zero.
Expr times(Expr g, Expr slope) {
  return under_mask(g, [&](Expr x) { return apply(Op::chain, x, slope); });
}

// The gradient times the other factor of a product. Where that is zero the product does not depend on this
// one at all, so even an infinite gradient gives zero. That is what keeps a Euclidean norm's gradient at 0.
Expr times_factor(Expr g, Expr factor) {
  return under_mask(g, [&](Expr x) { return apply(Op::scale, x, factor); });
}

// The gradient times that of an earlier derivative. That one stays the first argument, whose zeros mask at
// every order. Where it is infinite, `scale` may have hidden it at a kink, which has no second derivative.
Expr times_earlier(Expr g, Expr earlier) {
  const Expr factor = earlier * 0 + earlier;  // NaN for an infinity
  return under_mask(g, [&](Expr x) { return apply(Op::scale, factor, x); });
}

// The gradient times a slope that may be infinite.
Expr times_steep(Expr g, Expr slope, Expr reached) {
  if (reached.empty()) return times(g, slope);
  return under_mask(g, [&](Expr x) {
    const bool is_only_mask =
        x.id != g.id && reached.id == (!Expr{g.builder, g.builder->draft().code[g.id].args[0]}).id;
    return is_only_mask ? x * slope : select(reached, x * slope, apply(Op::chain, x, slope));
  });
}

bool is_square_of(Expr square, Expr a) {
  const Instruction& instruction = a.builder->draft().code[square.id];
  return instruction.op == Op::mul && instruction.args[0] == a.id && instruction.args[1] == a.id;
}

Expr root(Expr a) { return apply(Op::sqrt, a); }
Expr sign(Expr a) { return cast(a > 0, a.dtype()) - cast(a < 0, a.dtype()); }

// dy/da for y = op(a).
Expr slope(Op op, Expr a, Expr y) {
  switch (op) {
    case Op::round_float16:
    case Op::round_bfloat16: return a.like(1);
    case Op::sqrt: return 0.5 / y;
    case Op::exp: return y;
    case Op::expm1: return apply(Op::exp, a);
    case Op::log: return 1 / a;
    case Op::log1p: return 1 / (1 + a);
    case Op::sin: return apply(Op::cos, a);
    case Op::cos: return -apply(Op::sin, a);
    case Op::tan: return 1 + y * y;
    case Op::asin: return 1 / root(1 - a * a);
    case Op::acos: return -1 / root(1 - a * a);
    case Op::atan: return 1 / (1 + a * a);
    case Op::sinh: return apply(Op::cosh, a);
    case Op::cosh: return apply(Op::sinh, a);
    case Op::tanh: return 1 - y * y;
    case Op::asinh: return 1 / root(a * a + 1);
    case Op::acosh: return 1 / root(a * a - 1);
    case Op::atanh: return 1 / (1 - a * a);
    case Op::erf: return 2 * inv_sqrtpi * apply(Op::exp, -(a * a));
    case Op::sigmoid: return y * (1 - y);
    case Op::gelu: return apply(Op::gelu_slope, a);
    case Op::gelu_slope: return times_factor(inv_sqrtpi / sqrt2 * apply(Op::exp, -0.5 * (a * a)), 2 - a * a);
    default: return {};
  }
}

// A tie is shared.
Expr share(Expr wins, Expr ties, Expr g) {
  return under_mask(g, [&](Expr x) { return select(ties, x * 0.5, select(wins, x, 0.0)); });
}

Expr pull_back_binary(Op op, bool first, Expr a, Expr b, Expr y, Expr g, Expr reached) {
  switch (op) {
    case Op::add: return g;
    case Op::sub: return first ? g : -g;
    case Op::mul: return is_square_of(a, b) ? times(g, first ? b : a) : times_factor(g, first ? b : a);
    case Op::chain:
      return first ? times_steep(g, b, reached)
                   : under_mask(g, [&](Expr x) { return apply(Op::scale, a, x); });
    case Op::scale: return first ? times(g, b) : times_earlier(g, a);
    case Op::div: return first ? times(g, 1 / b) : times_steep(g, -(y / b), reached);
    case Op::mod: return first ? g : times_factor(g, -apply(Op::floor_div, a, b));
    case Op::pow:
      if (first) return times_steep(g, select(b == 0, 0.0, b * apply(Op::pow, a, b - 1)), reached);
      return times_factor(g, select((a == 0) & (b >= 0), 0.0, y * apply(Op::log, a)));
    case Op::atan2: return times(g, times_factor(first ? b : -a, 1 / (a * a + b * b)));
    case Op::copysign: return first ? times_factor(g, sign(a) * sign(y)) : Expr{};
    case Op::max: return share(first ? !(a < b) : !(b < a), a == b, g);
    case Op::min: return share(first ? !(b < a) : !(a < b), a == b, g);
    case Op::nextafter:
    case Op::after: return first ? g : Expr{};
    default: return {};
  }
}

// The product of the others. Dividing fails at a zero, where it is the product of what is not zero times
// the other zeros. One other zero is written as a value, so that the second derivative holds too.
Expr product_of_others(const Exprs& loops, Expr x, Expr product) {
  Builder& builder = *x.builder;
  const Expr is_zero = x == 0;
  const Expr zeros = builder.reduce(Op::add, loops, cast(is_zero, x.dtype()));
  const Expr nonzero = builder.reduce(Op::mul, loops, select(is_zero, 1.0, x));
  const Expr other_zero = builder.reduce(Op::add, loops, select(is_zero, x, 0.0)) - x;
  return select(is_zero, nonzero * select(zeros == 1, 1.0, select(zeros == 2, other_zero, 0.0)), product / x);
}

// The share of each winner of a body that every kernel computes anew.
Expr share_of_computed(Op combine, const Exprs& loops, Expr body, Expr y, Expr g, const Keep& keep) {
  const auto unless_beaten = [&](Expr bar, Expr value) {
    return select(combine == Op::max ? body < bar : bar < body, 0.0, value);
  };
  const auto count = [&](Expr bar) {
    return body.builder->reduce(Op::add, loops, unless_beaten(bar, g.like(1)));
  };
  y = keep(y);
  Expr margin = winning_margin(combine, loops, body, y);
  if (margin.empty()) return unless_beaten(y, keep(g / count(y)));
  // Winners are counted within two margins. A lone one is then the only one within one margin, in any kernel,
  // and several are all within three.
  margin = keep(margin);
  const Expr winners = keep(count(keep(relaxed(combine, y, 2 * margin))));
  return unless_beaten(keep(relaxed(combine, y, select(winners == 1, margin, 3 * margin))),
                       keep(g / winners));
}

}  // namespace

Expr pull_back(Op op, int which, const std::array<Expr, 3>& arguments, Expr y, Expr g, Expr reached) {
  const auto& [a, b, c] = arguments;
  if (!may_be_steep(g.builder->draft(), op, which, b.id)) reached = {};
  switch (op) {
    case Op::cast: return cast(g, a.dtype());
    case Op::neg: return -g;
    case Op::abs: return under_mask(g, [x = a](Expr h) { return select(x > 0, h, select(x < 0, -h, 0.0)); });
    case Op::relu: return select(y <= 0, 0.0, g);
    case Op::select: return which == 1 ? select(a, g, 0.0) : select(a, 0.0, g);
    default: break;
  }
  if (arity(op) == 2) return pull_back_binary(op, which == 0, a, b, y, g, reached);
  const Expr factor = slope(op, a, y);
  return factor ? times_steep(g, factor, reached) : Expr{};
}

// A scalar slope is its own transpose, so nearly every rule serves both directions.
Expr push_forward(Op op, const std::array<Expr, 3>& arguments, Expr y, const std::array<Expr, 3>& tangents,
                  const std::array<Expr, 3>& reached) {
  const auto& [a, b, c] = arguments;
  if (op == Op::cast) return tangents[0] ? cast(tangents[0], y.dtype()) : Expr{};
  if (op == Op::select && tangents[1] && tangents[2]) return select(a, tangents[1], tangents[2]);
  if (op == Op::mul && a.id == b.id && tangents[0]) return times(tangents[0] * 2, a);
  Expr total;
  for (int i = 0; i < arity(op); ++i) {
    if (tangents[i].empty()) continue;
    // A factor of zero must not hide an infinite tangent.
    const Expr term = op == Op::mul ? times(tangents[i], arguments[1 - i])
                                    : pull_back(op, i, arguments, y, tangents[i], reached[i]);
    if (term) total = total ? total + term : term;
  }
  return total;
}

Expr pull_back_square(Expr a, Expr g) {
  return times_factor(under_mask(g, [](Expr x) { return x * 2; }), a);
}

Expr pull_back_reduction(Op combine, const Exprs& loops, Expr body, Expr y, Expr g, const Keep& keep) {
  if (combine == Op::add) return g;
  if (combine == Op::mul) return times_factor(g, product_of_others(loops, body, y));
  if (body.builder->draft().code[body.id].op != Op::read)
    return share_of_computed(combine, loops, body, y, g, keep);
  const Expr wins = (body == y) | apply(Op::ne, body, body);
  return select(wins, g / body.builder->reduce(Op::add, loops, cast(wins, g.dtype())), 0.0);
}

}  // namespace weft::ir
