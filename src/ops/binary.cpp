// Elementwise functions of two or three operands.
#include "ir/composite.hpp"
#include "ops/elementwise.hpp"
#include "tensor/autocast.hpp"
#include "weft/creation.hpp"
#include "weft/elementwise.hpp"

namespace weft {
namespace {

using detail::elementwise;
using detail::is_infinite;
using detail::is_nan;
using detail::primitive;
using detail::Takes;
using ir::Expr;
using ir::Op;

template <Op op>
Tensor binary(std::string_view function, Takes takes, const Operand& a, const Operand& b) {
  return elementwise(function, takes, primitive<op>, a, b);
}

/// As in NumPy, bool has a sum and a product of its own.
template <Op op, Op on_bool>
constexpr auto arithmetic = [](Expr a, Expr b) { return apply(a.dtype() == bool_ ? on_bool : op, a, b); };

// Unlike max and min, these leave a tie's whole gradient with x.
constexpr auto at_least = [](Expr x, Expr low) { return select((x < low) | is_nan(low), low, x); };
constexpr auto at_most = [](Expr x, Expr high) { return select((x > high) | is_nan(high), high, x); };

/// Half types are computed in float32, whose neighbours would round back. A step of 5/8 of the relative
/// spacing rounds to the next value in either direction, also at a power of two.
Tensor next_half(const Operand& a, const Operand& b, const FloatInfo& info) {
  const auto formula = [](Expr from, Expr to, Expr relative, Expr least, Expr largest) {
    const Expr step = apply(Op::max, apply(Op::abs, from) * relative, least);
    const Expr moved = from + apply(Op::stop_gradient, apply(Op::copysign, step, to - from));
    const Expr next = select(is_infinite(from), apply(Op::copysign, largest, from), moved);
    return select((from == to) | is_nan(to), to, next);
  };
  return elementwise("nextafter", Takes::reals, formula, a, b, 0.625 * info.eps,
                     info.smallest_normal * info.eps, info.max);
}

}  // namespace

Tensor equal(const Operand& a, const Operand& b) { return binary<Op::eq>("equal", Takes::comparands, a, b); }
Tensor not_equal(const Operand& a, const Operand& b) {
  return binary<Op::ne>("not_equal", Takes::comparands, a, b);
}
Tensor less(const Operand& a, const Operand& b) { return binary<Op::lt>("less", Takes::comparands, a, b); }
Tensor less_equal(const Operand& a, const Operand& b) {
  return binary<Op::le>("less_equal", Takes::comparands, a, b);
}
Tensor greater(const Operand& a, const Operand& b) {
  return elementwise("greater", Takes::comparands, [](Expr u, Expr v) { return u > v; }, a, b);
}
Tensor greater_equal(const Operand& a, const Operand& b) {
  return elementwise("greater_equal", Takes::comparands, [](Expr u, Expr v) { return u >= v; }, a, b);
}

Tensor logical_and(const Operand& a, const Operand& b) {
  return binary<Op::bit_and>("logical_and", Takes::truths, a, b);
}
Tensor logical_or(const Operand& a, const Operand& b) {
  return binary<Op::bit_or>("logical_or", Takes::truths, a, b);
}
Tensor logical_xor(const Operand& a, const Operand& b) {
  return binary<Op::bit_xor>("logical_xor", Takes::truths, a, b);
}

Tensor add(const Operand& a, const Operand& b) {
  return elementwise("add", Takes::anything, arithmetic<Op::add, Op::bit_or>, a, b);
}
Tensor multiply(const Operand& a, const Operand& b) {
  return elementwise("multiply", Takes::anything, arithmetic<Op::mul, Op::bit_and>, a, b);
}
Tensor subtract(const Operand& a, const Operand& b) {
  return binary<Op::sub>("subtract", Takes::numbers, a, b);
}
Tensor pow(const Operand& a, const Operand& b) {
  const auto wide = [](const Operand& x) { return x.is_scalar() ? x : Operand(detail::widened(x.tensor())); };
  const auto formula = [](Expr base, Expr exponent) {
    if (kind_of(base.dtype()) != NumberKind::signed_integer) return apply(Op::pow, base, exponent);
    const std::optional<Number> known = exponent.builder->constant_value(exponent);
    if (known && known->integer < 0)
      ir::raise({.raised = 1, .value = known->integer, .size = ir::exponent_limit});
    const Expr limit = exponent.builder->integer(ir::exponent_limit);
    return apply(Op::pow, base, cast(apply(Op::check_label, cast(exponent, int64), limit), base.dtype()));
  };
  return elementwise("pow", Takes::numbers, formula, wide(a), wide(b));
}
Tensor floor_divide(const Operand& a, const Operand& b) {
  const auto formula = [](Expr u, Expr v) {
    const Expr whole = apply(Op::floor_div, u, v);
    // The primitive is Python's, which gives -1 for an infinite divisor of the other sign.
    return is_floating(u.dtype()) ? select(detail::is_infinite(v), apply(Op::trunc, u / v), whole) : whole;
  };
  return elementwise("floor_divide", Takes::numbers, formula, a, b);
}
Tensor remainder(const Operand& a, const Operand& b) {
  return binary<Op::mod>("remainder", Takes::numbers, a, b);
}
Tensor maximum(const Operand& a, const Operand& b) {
  return binary<Op::max>("maximum", Takes::anything, a, b);
}
Tensor minimum(const Operand& a, const Operand& b) {
  return binary<Op::min>("minimum", Takes::anything, a, b);
}

Tensor divide(const Operand& a, const Operand& b) { return binary<Op::div>("divide", Takes::floating, a, b); }
Tensor atan2(const Operand& a, const Operand& b) { return binary<Op::atan2>("atan2", Takes::reals, a, b); }
Tensor copysign(const Operand& a, const Operand& b) {
  return binary<Op::copysign>("copysign", Takes::reals, a, b);
}

Tensor hypot(const Operand& a, const Operand& b) {
  return elementwise("hypot", Takes::reals, [](Expr u, Expr v) { return hypotenuse(u, v); }, a, b);
}

Tensor logaddexp(const Operand& a, const Operand& b) {
  const auto formula = [](Expr u, Expr v) {
    // Choices, not max and abs, whose kinks would spoil the second derivative at a tie.
    const Expr high = select(u > v, u, v);
    const Expr low = select(u > v, v, u);
    const Expr value = high + apply(Op::log1p, apply(Op::exp, low - high));
    return select((u == v) & is_infinite(u), apply(Op::stop_gradient, u), value);
  };
  return elementwise("logaddexp", Takes::reals, formula, a, b);
}

Tensor nextafter(const Operand& a, const Operand& b) {
  const DType dtype = result_type({a, b});
  if (is_half(dtype)) return next_half(a, b, finfo(dtype));
  return binary<Op::nextafter>("nextafter", Takes::reals, a, b);
}

Tensor bitwise_and(const Operand& a, const Operand& b) {
  return binary<Op::bit_and>("bitwise_and", Takes::bits, a, b);
}
Tensor bitwise_or(const Operand& a, const Operand& b) {
  return binary<Op::bit_or>("bitwise_or", Takes::bits, a, b);
}
Tensor bitwise_xor(const Operand& a, const Operand& b) {
  return binary<Op::bit_xor>("bitwise_xor", Takes::bits, a, b);
}
Tensor bitwise_left_shift(const Operand& a, const Operand& b) {
  return binary<Op::shift_left>("bitwise_left_shift", Takes::integers, a, b);
}
Tensor bitwise_right_shift(const Operand& a, const Operand& b) {
  return binary<Op::shift_right>("bitwise_right_shift", Takes::integers, a, b);
}

Tensor where(const Operand& condition, const Operand& a, const Operand& b) {
  return elementwise("where", Takes::choices, primitive<Op::select>, condition, a, b);
}

Tensor clip(const Tensor& x, const Operand& min, const Operand& max) {
  const auto formula = [](Expr v, Expr low, Expr high) { return at_most(at_least(v, low), high); };
  return elementwise("clip", Takes::numbers, formula, x, min, max);
}

Tensor clip(const Tensor& x, const ClipOptions& options) {
  if (options.min && options.max) return clip(x, *options.min, *options.max);
  if (options.min) return elementwise("clip", Takes::numbers, at_least, x, *options.min);
  return options.max ? elementwise("clip", Takes::numbers, at_most, x, *options.max) : x;
}

}  // namespace weft
