// Elementwise functions of one tensor.
#include <cmath>
#include <numbers>

#include "ops/elementwise.hpp"
#include "tensor/autocast.hpp"
#include "tensor/state.hpp"
#include "weft/complex.hpp"
#include "weft/elementwise.hpp"

namespace weft {
namespace {

using detail::elementwise;
using detail::primitive;
using detail::Takes;
using detail::widened;
using ir::Expr;
using ir::Op;

template <Op op, Takes takes = Takes::floating>
Tensor real_function(const Tensor& x) {
  return elementwise(ir::name(op), takes, primitive<op>, x);
}

template <Op op>
Tensor rounded(const Tensor& x) {
  return is_floating(x.dtype()) ? real_function<op>(x) : x;
}

/// In float32, from a whole exponent of two and the logarithm of what that leaves, which is near 1.
Expr split_logarithm(Expr v, double natural) {
  constexpr double largest = 124;
  const Expr plain = apply(Op::log, v), guess = apply(Op::round, plain * std::numbers::log2e);
  const Expr exponent = apply(Op::min, apply(Op::max, guess, v.like(-largest)), v.like(largest));
  // Rounding to a few bits makes the power exact.
  const Expr power = apply(Op::round_bfloat16, apply(Op::exp, exponent * -std::numbers::ln2));
  const Expr rest = apply(Op::log, v * power) * (1 / natural);
  // The leading part of the logarithm of two is so short that its product is exact.
  const double of_two = std::numbers::ln2 / natural, leading = std::round(of_two * 4096) / 4096;
  const Expr value = exponent * leading + (of_two == leading ? rest : exponent * (of_two - leading) + rest);
  // Derivatives come from a term that is zero wherever the value is finite.
  const Expr zero = plain - apply(Op::stop_gradient, select(detail::is_infinite(plain), 0.0, plain));
  return apply(Op::stop_gradient, value) + zero * (1 / natural);
}

/// Of a positive float64. Only such a power is no more than half the last place of 2^53 times itself.
Expr is_power_of_two(Expr v) {
  const Expr small = select(v > 1, v * 0x1p-60, v), large = small * 0x1p53;
  return large + small == large;
}

/// Whole powers of the base give whole results, which a plain quotient can miss by a rounding. In float64,
/// the nearest whole result is tested.
template <int base>
Tensor logarithm(std::string_view function, const Tensor& x) {
  constexpr double natural = base == 2 ? std::numbers::ln2 : std::numbers::ln10;
  if (is_complex(x.dtype())) return log(x) / natural;
  const auto formula = [](Expr v) {
    if (v.dtype() != float64) return split_logarithm(v, natural);
    const Expr quotient = apply(Op::log, v) / natural, whole = apply(Op::round, quotient);
    const Expr is_power = base == 2 ? is_power_of_two(v) : apply(Op::pow, v.like(base), whole) == v;
    const Expr exact = is_power & !detail::is_infinite(whole);
    return quotient + apply(Op::stop_gradient, select(exact, whole - quotient, 0));
  };
  return elementwise(function, Takes::reals, formula, widened(x));
}

}  // namespace

Tensor abs(const Tensor& x) {
  return x.dtype() == bool_ ? x : elementwise("abs", Takes::numbers, primitive<Op::abs>, x);
}
Tensor negative(const Tensor& x) { return elementwise("negative", Takes::numbers, primitive<Op::neg>, x); }
Tensor positive(const Tensor& x) { return x; }

Tensor sign(const Tensor& x) {
  const auto formula = [](Expr v) {
    if (is_complex(v.dtype())) return select(v == 0, 0.0, v / cast(apply(Op::abs, v), v.dtype()));
    const Expr value = cast(v > 0, v.dtype()) - cast(v < 0, v.dtype());
    return select(detail::is_nan(v), v, value);
  };
  return elementwise("sign", Takes::numbers, formula, x);
}

Tensor square(const Tensor& x) {
  return elementwise("square", Takes::numbers, [](Expr v) { return v * v; }, widened(x));
}

Tensor ceil(const Tensor& x) { return rounded<Op::ceil>(x); }
Tensor floor(const Tensor& x) { return rounded<Op::floor>(x); }
Tensor trunc(const Tensor& x) { return rounded<Op::trunc>(x); }
Tensor round(const Tensor& x) { return rounded<Op::round>(x); }

Tensor reciprocal(const Tensor& x) {
  return elementwise("reciprocal", Takes::floating, [](Expr v) { return 1 / v; }, widened(x));
}

Tensor sqrt(const Tensor& x) { return real_function<Op::sqrt>(x); }
Tensor exp(const Tensor& x) { return real_function<Op::exp>(widened(x)); }
Tensor expm1(const Tensor& x) { return real_function<Op::expm1>(widened(x)); }
Tensor log(const Tensor& x) {
  return x.state().logarithm ? x.state().logarithm() : real_function<Op::log>(widened(x));
}
Tensor log1p(const Tensor& x) { return real_function<Op::log1p>(widened(x)); }
Tensor log2(const Tensor& x) { return logarithm<2>("log2", x); }
Tensor log10(const Tensor& x) { return logarithm<10>("log10", x); }
Tensor sin(const Tensor& x) { return real_function<Op::sin>(x); }
Tensor cos(const Tensor& x) { return real_function<Op::cos>(x); }
Tensor tan(const Tensor& x) { return real_function<Op::tan>(x); }
Tensor asin(const Tensor& x) { return real_function<Op::asin>(x); }
Tensor acos(const Tensor& x) { return real_function<Op::acos>(x); }
Tensor atan(const Tensor& x) { return real_function<Op::atan>(x); }
Tensor sinh(const Tensor& x) { return real_function<Op::sinh>(widened(x)); }
Tensor cosh(const Tensor& x) { return real_function<Op::cosh>(widened(x)); }
Tensor tanh(const Tensor& x) { return real_function<Op::tanh>(x); }
Tensor asinh(const Tensor& x) { return real_function<Op::asinh>(x); }
Tensor acosh(const Tensor& x) { return real_function<Op::acosh>(x); }
Tensor atanh(const Tensor& x) { return real_function<Op::atanh>(x); }
Tensor erf(const Tensor& x) { return real_function<Op::erf>(x); }

Tensor isfinite(const Tensor& x) {
  if (is_complex(x.dtype())) return isfinite(real(x)) & isfinite(imag(x));
  return elementwise(
      "isfinite", Takes::reals, [](Expr v) { return apply(Op::abs, v) < detail::infinity; }, x);
}

Tensor isinf(const Tensor& x) {
  if (is_complex(x.dtype())) return isinf(real(x)) | isinf(imag(x));
  return elementwise("isinf", Takes::reals, [](Expr v) { return detail::is_infinite(v); }, x);
}

Tensor isnan(const Tensor& x) {
  return elementwise("isnan", Takes::anything, [](Expr v) { return detail::is_nan(v); }, x);
}

Tensor signbit(const Tensor& x) {
  return elementwise(
      "signbit", Takes::reals, [](Expr v) { return apply(Op::copysign, v.like(1), v) < 0; }, x);
}

Tensor logical_not(const Tensor& x) {
  return elementwise("logical_not", Takes::truths, primitive<Op::bit_not>, x);
}

Tensor bitwise_invert(const Tensor& x) {
  return elementwise("bitwise_invert", Takes::bits, primitive<Op::bit_not>, x);
}

}  // namespace weft
