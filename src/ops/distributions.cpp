// Draws by rejection. Each element has a fixed number of tries, of which all fail less than once in 10^9
// times.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/check.hpp"
#include "ops/arguments.hpp"
#include "ops/random_bits.hpp"
#include "ops/special.hpp"
#include "ops/view.hpp"
#include "tensor/call.hpp"
#include "weft/grad.hpp"
#include "weft/ops.hpp"

namespace weft::random {
namespace {

using detail::TensorNest;
using ir::Expr;
using ir::Exprs;
using ir::Op;

/// The parameters in float64 and in the draw's shape, and the floating type that they had.
struct Parameters {
  Parameters(std::string_view function, const std::vector<Operand>& given, const ShapeOptions& options)
      : dtype(detail::floating_type(result_type(given))) {
    if (std::ranges::all_of(given, [](const Operand& x) { return x.is_scalar() || x.tensor().state().weak; }))
      dtype = default_dtype();
    Shape shape = options.shape.value_or(Shape());
    for (const Operand& operand : given) {
      const CreationOptions wide{float64, options.device};
      values.push_back(operand.is_scalar() ? full({}, operand.scalar(), wide)
                                           : asarray(operand.tensor(), wide));
      shape = detail::broadcast_shapes(function, shape, values.back().shape());
    }
    if (shape != options.shape.value_or(shape)) {
      fail<ShapeError>("{}: the parameters do not fit the shape {}, since they broadcast with it to {}.",
                       function, shape_text(*options.shape), shape_text(shape));
    }
    for (Tensor& value : values) value = broadcast_to(value, shape);
  }

  DType real_dtype(std::string_view function, const ShapeOptions& options) const {
    const DType wanted = options.dtype.value_or(dtype);
    if (kind_of(wanted) == NumberKind::real) return wanted;
    fail<TypeError>("{}: dtype must be a real floating type, but it is {}.", function, to_string(wanted));
  }

  DType dtype;
  Tensors values;
};

/// A nest over a parameter's elements, each of which has as many random numbers as it likes.
struct Draws {
  Draws(std::string_view function, const Tensor& parameter)
      : nest(function),
        domain(nest.loops(parameter.shape())),
        value(nest.at(parameter, domain)),
        key(detail::random_word(detail::draw_key(nest, parameter.device()),
                                detail::flat_position(nest, domain, parameter.shape()))) {}

  /// In (0, 1).
  Expr fraction(Expr number) const {
    return apply(Op::max, detail::unit_interval(detail::random_word(key, number), float64),
                 value.like(0x1p-54));
  }

  /// `attempt` gives a candidate, and whether it is accepted.
  template <class Attempt>
  Expr first_accepted(int64_t tries, const Attempt& attempt) {
    const Expr each = nest.loop(tries);
    return attempt(nest.reduce(Op::min, {each}, select(attempt(each).second, each, nest.integer(tries - 1))))
        .first;
  }

  TensorNest nest;
  Exprs domain;
  Expr value, key;
};

// Marsaglia and Tsang's method. Below 1, a draw for a + 1 shrinks by u^(1/a), which only a logarithm holds.
Tensor draw_log_gamma(std::string_view function, const Tensor& concentration) {
  Draws draws(function, concentration);
  const Expr a = draws.value, d = select(a < 1, a + 1, a) - 1.0 / 3;
  const Expr logarithm = draws.first_accepted(7, [&](Expr t) {
    const Expr x = apply(Op::sqrt, apply(Op::log, draws.fraction(t * 3)) * -2) *
                   apply(Op::cos, draws.fraction(t * 3 + 1) * (2 * std::numbers::pi));
    const Expr step = x / apply(Op::sqrt, d * 9), log_v = apply(Op::log1p, step) * 3;
    const Expr bar = x * x * 0.5 + d * (log_v - apply(Op::expm1, log_v));
    return std::pair(select(step > -1, log_v, 0.0), apply(Op::log, draws.fraction(t * 3 + 2)) < bar);
  });
  const Expr shrink = select(a < 1, apply(Op::log, draws.fraction(draws.nest.integer(-1))) / a, 0.0);
  return draws.nest.run(draws.domain, select(a > 0, apply(Op::log, d) + logarithm + shrink, std::nan("")),
                        detail::type_of(concentration));
}

// The slope of y = log x by a, at a fixed quantile, is the integral of (log t - digamma(a)) p(t) / (x p(x))
// over the tail t > x, or minus that over t < x. With t = x exp(±u), a double exponential rule takes the
// lighter one.
Tensor log_gamma_slope(const Tensor& concentration, const Tensor& logarithm) {
  constexpr int64_t points = 80;
  constexpr double spacing = 0.1;
  const Tensor centred = logarithm - digamma(concentration);
  TensorNest nest("random::gamma");
  const Exprs domain = nest.loops(logarithm.shape());
  const Expr a = nest.at(concentration, domain), x = apply(Op::exp, nest.at(logarithm, domain)),
             k = nest.loop(points);
  const Expr side = select(x > a + 1, a.like(1), -1.0);
  const Expr node = cast(k, float64) * spacing - 3.5, fall = apply(Op::exp, -node);
  const Expr u = apply(Op::exp, node - fall) / (apply(Op::abs, a - x) + apply(Op::sqrt, x));
  const Expr density = apply(Op::exp, a * side * u - apply(Op::scale, x, apply(Op::expm1, side * u)));
  const Expr term = (nest.at(centred, domain) * side + u) * density * u * (fall + 1);
  return nest.run(domain, nest.reduce(Op::add, {k}, term) * spacing, detail::type_of(logarithm));
}

Tensor log_gamma(std::string_view function, const Tensor& concentration) {
  const Tensor drawn = draw_log_gamma(function, stop_gradient(concentration));
  const auto vjp = [](const Tensors& inputs, const Tensors& outputs, const Tensors& cotangents,
                      const std::vector<bool>& /*wanted*/) {
    return Tensors{cotangents[0] * log_gamma_slope(inputs[0], outputs[0]), {}};
  };
  const auto define = [](const Tensors& inputs) { return Tensors{inputs[1]}; };
  return detail::call({"random::gamma", {}, define, {.vjp = vjp, .stands_alone = true}},
                      {concentration, drawn})[0];
}

// Counts the terms of the distribution function that stay below a fraction. For a rate below 10.
Expr small_poisson(Expr rate, Expr fraction) {
  Expr term = apply(Op::exp, -rate), count = rate.like(0);
  for (int k = 1; k <= 44; ++k) {
    fraction = fraction - term;
    count = count + cast(fraction > 0, float64);
    term = term * rate * (1.0 / k);
  }
  return count;
}

}  // namespace

Tensor gamma(const Operand& concentration, const ShapeOptions& options) {
  const Parameters given("random::gamma", {concentration}, options);
  const DType dtype = given.real_dtype("random::gamma", options);
  return maximum(astype(exp(log_gamma("random::gamma", given.values[0])), dtype),
                 finfo(dtype).smallest_normal);
}

Tensor beta(const Operand& a, const Operand& b, const ShapeOptions& options) {
  const Parameters given("random::beta", {a, b}, options);
  const FloatInfo info = finfo(given.real_dtype("random::beta", options));
  const Tensor first = log_gamma("random::beta", given.values[0]);
  const Tensor share = exp(-logaddexp(log_gamma("random::beta", given.values[1]) - first, 0));
  return clip(astype(share, info.dtype), info.smallest_normal, 1 - info.eps / 2);
}

// Hörmann's transformed rejection, from a rate of 10 on.
Tensor poisson(const Operand& rate, const ShapeOptions& options) {
  const Parameters given("random::poisson", {rate}, options);
  Draws draws("random::poisson", stop_gradient(given.values[0]));
  const Expr mean = apply(Op::max, draws.value, draws.value.like(10));
  const Expr b = apply(Op::sqrt, mean) * 2.53 + 0.931, a = b * 0.02483 - 0.059;
  const Expr large = draws.first_accepted(16, [&](Expr t) {
    const Expr u = draws.fraction(t * 2) - 0.5, v = draws.fraction(t * 2 + 1), rest = 0.5 - apply(Op::abs, u);
    const Expr k = apply(Op::floor, (a * 2 / rest + b) * u + mean + 0.43);
    const Expr height = apply(Op::log, v * (1.1328 / (b - 3.4) + 1.1239) / (a / (rest * rest) + b));
    // In a form whose terms stay small, however large the rate.
    const Expr next = k + 1;
    const Expr mass = (next - mean) - k * apply(Op::log1p, (next - mean) / mean) -
                      apply(Op::log, next * (2 * std::numbers::pi)) * 0.5 - detail::stirling_remainder(next);
    return std::pair(apply(Op::max, k, k.like(0)), (k >= 0) & (height <= mass));
  });
  const Expr count =
      select(draws.value < 10, small_poisson(draws.value, draws.fraction(draws.nest.integer(-1))), large);
  return draws.nest.run(draws.domain, select(draws.value >= 0, count, -1.0),
                        {options.dtype.value_or(int64), given.values[0].shape()});
}

}  // namespace weft::random
