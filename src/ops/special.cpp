// Special functions, as formulas of the primitives. Each approximation is smooth and good to float64's last
// digits, so its derived slopes are those of the function itself.
#include "ops/special.hpp"

#include <cmath>
#include <numbers>

#include "ops/elementwise.hpp"
#include "tensor/autocast.hpp"
#include "weft/special.hpp"

namespace weft {
namespace {

using ir::Expr;
using ir::Op;
using std::numbers::inv_sqrtpi;
using std::numbers::pi;

/// Stirling's series holds from here on.
constexpr int asymptotic_from = 10;

/// The first coefficient is the constant one.
Expr polynomial(Expr x, std::span<const double> coefficients) {
  Expr total = x.like(coefficients.back());
  for (size_t i = coefficients.size() - 1; i-- > 0;) total = total * x + coefficients[i];
  return total;
}

/// sin(pi * (x + quarters / 2)). The reduction is exact.
Expr half_turn_sine(Expr x, int quarters) {
  const auto nearest = [](Expr value) { return apply(Op::round, value); };
  const Expr turn = x - nearest(x * 0.5) * 2, halves = nearest(turn * 2), angle = (turn - halves * 0.5) * pi;
  const Expr quadrant = cast(halves, int32) + quarters;
  const auto has_bit = [&](int bit) { return (quadrant & quadrant.like(bit)) != 0; };
  const Expr value = select(has_bit(1), apply(Op::cos, angle), apply(Op::sin, angle));
  return select(has_bit(2), 0 - value, value);
}

Expr log_gamma(Expr x) {
  const Expr reflects = x < 0, z = select(reflects, 1 - x, x), is_small = z < asymptotic_from;
  Expr rising = z;
  for (int i = 1; i < asymptotic_from; ++i) rising = rising * (z + i);
  const Expr w = select(is_small, z + asymptotic_from, z);
  const Expr value = (w - 0.5) * (apply(Op::log, w) - 1) + (0.5 * std::log(2 * pi) - 0.5) +
                     detail::stirling_remainder(w) - apply(Op::log, select(is_small, rising, 1.0));
  const Expr exact = value - apply(Op::stop_gradient, select((z == 1) | (z == 2), value, 0.0));
  const Expr mirrored = std::log(pi) - apply(Op::log, apply(Op::abs, half_turn_sine(x, 0))) - exact;
  return select(detail::is_infinite(x), detail::infinity, select(reflects, mirrored, exact));
}

Expr log_gamma_slope(Expr x) {
  constexpr std::array series{1.0 / 12,  -1.0 / 120,     1.0 / 252, -1.0 / 240,
                              1.0 / 132, -691.0 / 32760, 1.0 / 12};
  const Expr reflects = x < 0, z = select(reflects, 1 - x, x), w = z + asymptotic_from, square = 1 / (w * w);
  Expr value = apply(Op::log, w) - 0.5 / w - square * polynomial(square, series);
  for (int i = asymptotic_from - 1; i > 0; --i) value = value - 1 / (z + i);
  value = value - 1 / z;
  const Expr sine = half_turn_sine(x, 0);
  return select(reflects, select(sine == 0, std::nan(""), value - half_turn_sine(x, 1) / sine * pi), value);
}

// From 2 on, the even part of Laplace's continued fraction. Its depth suits the result's type.
Expr complementary_error(Expr x, DType result) {
  const Expr z = select(x < 2, 2.0, select(x > 30, 30.0, x)), twice = z * z * 2;
  const int depth = result == float64 ? 28 : 9;
  Expr fraction = twice + (4 * depth + 1);
  for (int k = depth; k > 0; --k) fraction = twice + (4 * k - 3) - (2 * k * (2 * k - 1)) / fraction;
  return select(x < 2, 1 - apply(Op::erf, x), z * (2 * inv_sqrtpi) * apply(Op::exp, -(z * z)) / fraction);
}

// Winitzki's estimate, and two of Halley's steps. Each of those triples the digits, and the derivatives that
// hold.
Expr inverse_error(Expr y, DType result) {
  constexpr double a = 0.147;
  const Expr sign = select(y < 0, y.like(-1), 1.0), size = y * sign;
  const Expr logarithm = apply(Op::log1p, -size) + apply(Op::log1p, size),
             middle = logarithm * 0.5 + 2 / (pi * a);
  const Expr squared = logarithm / -a / (apply(Op::sqrt, middle * middle - logarithm / a) + middle);
  Expr x = apply(Op::stop_gradient, apply(Op::sqrt, squared));
  for (int step = 0; step < (result == float64 ? 3 : 2); ++step) {
    const Expr excess =
        select(size < 0.5, apply(Op::erf, x) - size, (1 - size) - complementary_error(x, result));
    const Expr newton = excess * apply(Op::exp, x * x) / (2 * inv_sqrtpi);
    x = x - newton / (x * newton + 1);
  }
  return select(size == 1, y / (1 - size), x * sign);
}

}  // namespace

Expr detail::stirling_remainder(Expr x) {
  constexpr std::array series{1.0 / 12,   -1.0 / 360,      1.0 / 1260, -1.0 / 1680,
                              1.0 / 1188, -691.0 / 360360, 1.0 / 156};
  const Expr square = 1 / (x * x);
  return select(x < 3, polynomial(square, std::span(series).first(3)), polynomial(square, series)) / x;
}

// Differences of large terms would cost float32 its digits, so these work in float64.
Tensor lgamma(const Tensor& x) {
  const auto formula = [](Expr v) { return log_gamma(cast(v, float64)); };
  return detail::elementwise("lgamma", detail::Takes::reals, formula, detail::widened(x));
}

Tensor digamma(const Tensor& x) {
  const auto formula = [](Expr v) { return log_gamma_slope(cast(v, float64)); };
  return detail::elementwise("digamma", detail::Takes::reals, formula, detail::widened(x));
}

Tensor erfc(const Tensor& x) {
  const auto formula = [](Expr v) { return complementary_error(cast(v, float64), v.dtype()); };
  return detail::elementwise("erfc", detail::Takes::reals, formula, x);
}

Tensor erfinv(const Tensor& x) {
  const auto formula = [](Expr v) { return inverse_error(cast(v, float64), v.dtype()); };
  return detail::elementwise("erfinv", detail::Takes::reals, formula, detail::widened(x));
}

Tensor sinpi(const Tensor& x) {
  return detail::elementwise("sinpi", detail::Takes::reals, [](Expr v) { return half_turn_sine(v, 0); }, x);
}

Tensor cospi(const Tensor& x) {
  return detail::elementwise("cospi", detail::Takes::reals, [](Expr v) { return half_turn_sine(v, 1); }, x);
}

}  // namespace weft
