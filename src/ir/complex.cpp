// The primitives on complex numbers, in terms of those on real ones. Branch cuts are C's, and follow the sign
// of zero. Both parts are written alike where they can be, so that `interleaved` computes them as one.
#include <cmath>
#include <limits>
#include <numbers>

#include "core/check.hpp"
#include "ir/composite.hpp"

namespace weft::ir {
namespace {

constexpr double unbounded = std::numeric_limits<double>::infinity();

/// Whether it is a real number that was converted. Its zero then stays out of products, where 0 * inf is NaN.
bool is_known_real(Expr z) {
  const std::optional<Number> imaginary = z.builder->constant_value(imaginary_part(z));
  return imaginary && imaginary->real == 0;
}

Expr on_each_part(Op op, Expr z, Expr first = {}, Expr second = {}) {
  const Expr real = apply(op, real_part(z), first);
  return complex_of(real, apply(op, imaginary_part(z), second));
}

/// i * conj(z), which turns each circular function into its hyperbolic one.
Expr swapped(Expr z) { return complex_of(imaginary_part(z), real_part(z)); }
Expr unless_zero(Expr x) { return select(x == 0, 1.0, x); }

Expr is_unbounded(Expr x) { return apply(Op::abs, x) == unbounded; }
Expr is_bounded(Expr x) { return apply(Op::abs, x) < unbounded; }
Expr with_sign_of(Expr x, double size) { return apply(Op::copysign, x.like(size), x); }

Expr complex_product(Expr a, Expr b) {
  if (is_known_real(a)) std::swap(a, b);
  const Expr x = real_part(a), y = imaginary_part(a), u = real_part(b), v = imaginary_part(b);
  if (is_known_real(b)) return on_each_part(Op::mul, a, u, u);
  return complex_of(x * u + y * -v, y * u + x * v);
}

Expr complex_quotient(Expr a, Expr b) {
  const Expr u = real_part(b), v = imaginary_part(b);
  if (is_known_real(b)) return on_each_part(Op::div, a, u, u);
  // The unit keeps the squares in range; the result does not depend on it.
  const Expr unit = apply(Op::stop_gradient, apply(Op::max, apply(Op::abs, u), apply(Op::abs, v)));
  const Expr p = u / unit, q = v / unit, norm = p * p + q * q;
  const Expr turned = complex_product(a, complex_of(p / norm, -q / norm));
  const Expr usual = on_each_part(Op::div, turned, unit, unit);
  return select((unit == 0) | (unit == unbounded), on_each_part(Op::div, a, unit, unit), usual);
}

/// first cos(y) + i second sin(y), of two functions of x. An exact zero or an infinity outlasts a lost angle.
Expr polar(Expr x, Expr y, Expr first, Expr second) {
  const Expr is_exact = (x == 0) | is_unbounded(x), is_lost = is_exact & !is_bounded(y);
  const Expr real = select(is_lost & ((first == 0) | is_unbounded(x)), first, first * apply(Op::cos, y));
  const Expr imaginary = select(is_lost & (second == 0), second, second * apply(Op::sin, y));
  return complex_of(real, select((y == 0) & !is_bounded(second), y, imaginary));
}

Expr complex_root(Expr x, Expr y) {
  const Expr left = x < 0, side = with_sign_of(y, 1);
  const Expr mean = select(left, -x, x) * 0.5 + hypotenuse(x * 0.5, y * 0.5);
  const Expr larger = select(is_unbounded(y), unbounded, apply(Op::sqrt, mean));
  const Expr smaller = select(is_unbounded(y), y, y / (unless_zero(larger) * 2));
  return complex_of(select(left, smaller * side, larger), select(left, larger * side, smaller));
}

Expr complex_power(Expr a, Expr b) {
  const std::optional<Number> known = a.builder->constant_value(real_part(b));
  if (known && is_known_real(b) && known->real == 0.5) return apply(Op::sqrt, a);
  if (!known || !is_known_real(b) || known->real != std::trunc(known->real) || std::abs(known->real) > 100)
    return select(a == 0, select(b == 0, b.like(1), b.like(0)), apply(Op::exp, b * apply(Op::log, a)));
  Expr power = a.like(1);
  for (auto count = static_cast<int>(std::abs(known->real)); count > 0; count /= 2, a = a * a) {
    if (count % 2 == 1) power = power * a;
  }
  return known->real < 0 ? 1 / power : power;
}

// Kahan's forms, from "Branch cuts for complex elementary functions".
Expr inverse_function(Op op, Expr x, Expr y) {
  const Expr first = op == Op::acosh ? complex_root(x - 1, y) : complex_root(1 - x, -y);
  const Expr second = complex_root(x + 1, y), mixed = conjugate(first) * second;
  if (op == Op::asin)
    return complex_of(apply(Op::atan2, x, real_part(first * second)),
                      apply(Op::asinh, imaginary_part(mixed)));
  if (op == Op::acos)
    return complex_of(apply(Op::atan2, real_part(first), real_part(second)) * 2,
                      -apply(Op::asinh, imaginary_part(mixed)));
  return complex_of(apply(Op::asinh, real_part(mixed)),
                    apply(Op::atan2, imaginary_part(first), real_part(second)) * 2);
}

/// Those and atanh, with their limits far from the origin, and what is known of them along the imaginary
/// axis.
Expr inverse_or_limit(Op op, Expr z) {
  const Expr x = apply(Op::stop_gradient, real_part(z)), y = apply(Op::stop_gradient, imaginary_part(z));
  const Expr is_along = (x == 0) & (y != y), is_far = is_unbounded(x) | is_unbounded(y) | is_along;
  if (op == Op::atanh) {
    const Expr limit =
        complex_of(with_sign_of(x, 0), select(y != y, y, with_sign_of(y, std::numbers::pi / 2)));
    return select(is_far, limit, (apply(Op::log1p, z) - apply(Op::log1p, -z)) * 0.5);
  }
  const Expr height = select(is_along, 1.0, apply(Op::abs, y)), angle = apply(Op::atan2, height, x);
  const Expr length = select(is_along, y, with_sign_of(y, unbounded));
  const Expr limit = op == Op::asin   ? complex_of(apply(Op::atan2, x, height), length)
                     : op == Op::acos ? complex_of(angle, -length)
                                      : complex_of(apply(Op::abs, length), apply(Op::copysign, angle, y));
  return select(is_far, limit, inverse_function(op, real_part(z), imaginary_part(z)));
}

Expr complex_function(Op op, Expr z) {
  const Expr x = real_part(z), y = imaginary_part(z);
  const auto of_x = [&](Op function) { return apply(function, x); };
  const auto of_y = [&](Op function) { return apply(function, y); };
  switch (op) {
    case Op::neg:
    case Op::round: return on_each_part(op, z);
    case Op::abs: return hypotenuse(x, y);
    case Op::sqrt: return complex_root(x, y);
    case Op::exp: return polar(x, y, of_x(Op::exp), of_x(Op::exp));
    case Op::sinh: return polar(x, y, of_x(Op::sinh), of_x(Op::cosh));
    case Op::cosh: return polar(x, y, of_x(Op::cosh), of_x(Op::sinh));
    case Op::expm1: {
      const Expr half = apply(Op::sin, y * 0.5);
      const Expr whole = apply(Op::exp, z), real = of_x(Op::expm1) * of_y(Op::cos) - half * half * 2;
      const Expr unsigned_zero = real - apply(Op::stop_gradient, real);
      return complex_of(select(is_unbounded(x), real_part(whole) - 1, select(real == 0, unsigned_zero, real)),
                        imaginary_part(whole));
    }
    case Op::log: return complex_of(apply(Op::log, hypotenuse(x, y)), apply(Op::atan2, y, x));
    case Op::log1p: {
      const Expr far = apply(Op::log, complex_of(x + 1, y));
      const Expr near = apply(Op::log1p, x * (x + 2) + y * y) * 0.5;
      return complex_of(select(x * x + y * y < 0.25, near, real_part(far)), imaginary_part(far));
    }
    case Op::tanh: {
      const Expr t = of_x(Op::tanh), u = of_y(Op::tan), secant = 1 / of_x(Op::cosh), both = t * u;
      const Expr divisor = both * both + 1;
      const Expr is_lost = !is_bounded(divisor), imaginary = u * (secant * secant) / divisor;
      return complex_of(select(is_lost & ((x == 0) | is_unbounded(x)), t, t * (u * u + 1) / divisor),
                        select(is_unbounded(x) | (is_lost & (y == 0)), with_sign_of(y, 0), imaginary));
    }
    case Op::atanh:
    case Op::asin:
    case Op::acos:
    case Op::acosh: return inverse_or_limit(op, z);
    case Op::sin: return swapped(apply(Op::sinh, swapped(z)));
    case Op::tan: return swapped(apply(Op::tanh, swapped(z)));
    case Op::atan: return swapped(apply(Op::atanh, swapped(z)));
    case Op::asinh: return swapped(apply(Op::asin, swapped(z)));
    case Op::cos: return conjugate(apply(Op::cosh, swapped(z)));
    case Op::sigmoid: return 1 / (apply(Op::exp, -z) + 1);
    default: return {};
  }
}

Expr complex_operator(Op op, Expr a, Expr b) {
  const Expr u = real_part(b), v = imaginary_part(b);
  switch (op) {
    case Op::add:
    case Op::sub: return on_each_part(op, a, u, v);
    case Op::mul: return complex_product(a, b);
    case Op::scale:
    case Op::chain: return is_known_real(b) ? on_each_part(op, a, u, u) : complex_product(a, b);
    case Op::div: return complex_quotient(a, b);
    case Op::pow: return complex_power(a, b);
    case Op::eq: return (real_part(a) == u) & (imaginary_part(a) == v);
    case Op::ne: return (real_part(a) != u) | (imaginary_part(a) != v);
    default: return {};
  }
}

}  // namespace

Expr hypotenuse(Expr x, Expr y) {
  // The unit keeps the squares in range; the result does not depend on it.
  const Expr size_x = apply(Op::abs, x), size_y = apply(Op::abs, y);
  const Expr unit = unless_zero(apply(Op::stop_gradient, apply(Op::max, size_x, size_y)));
  const Expr p = x / unit, q = y / unit;
  return select((size_x == unbounded) | (size_y == unbounded), unbounded,
                unit * apply(Op::sqrt, p * p + q * q));
}

Expr apply_to_complex(Op op, Expr a, Expr b) {
  if (const Expr result = b ? complex_operator(op, a, b) : complex_function(op, a)) return result;
  const bool orders = is_comparison(op) || op == Op::max || op == Op::min;
  fail<TypeError>("complex numbers have no {}. Take abs(), real() or imag() first.",
                  orders ? "order" : name(op));
}

}  // namespace weft::ir
