#include "weft/random.hpp"

#include <cmath>
#include <numbers>

#include "core/check.hpp"
#include "ops/arguments.hpp"
#include "ops/random_bits.hpp"
#include "tensor/random_state.hpp"
#include "weft/complex.hpp"
#include "weft/elementwise.hpp"
#include "weft/reduction.hpp"

namespace weft::random {
namespace {

using detail::TensorNest;
using ir::Expr;
using ir::Exprs;
using ir::Op;

/// One draw, in which `formula` turns each element's random word into its value.
template <class Formula>
Tensor draw(std::string_view function, const Type& type, std::optional<Device> device,
            const Formula& formula) {
  detail::check_shape(function, type.shape);
  const detail::Placement placement = detail::placement_for(device);
  TensorNest nest(function);
  const Exprs indices = nest.loops(type.shape);
  const Expr key = detail::draw_key(nest, placement.device);
  return nest.run(indices,
                  formula(detail::random_word(key, detail::flat_position(nest, indices, type.shape))), type,
                  placement);
}

DType floating_dtype(std::string_view function, std::optional<DType> dtype) {
  if (dtype && is_complex(*dtype))
    fail<TypeError>("{}: dtype must be real. Join two draws with complex().", function);
  if (!dtype || is_floating(*dtype)) return dtype.value_or(default_dtype());
  fail<TypeError>("{}: dtype must be floating, but it is {}. For whole numbers, use random::integers.",
                  function, to_string(*dtype));
}

DType integer_dtype(std::string_view function, std::optional<DType> dtype, int64_t least, int64_t greatest) {
  if (!dtype) return int64;
  if (!is_integer(*dtype))
    fail<TypeError>("{}: dtype must be an integer type, but it is {}.", function, to_string(*dtype));
  detail::scalar_value(function, least, *dtype);
  detail::scalar_value(function, greatest, *dtype);
  return *dtype;
}

double rounded(double value, DType dtype) { return convert(real_number(value), float64, dtype).real; }

/// The type's last value before `limit`, as it rounds that.
double just_below(double limit, DType dtype) {
  const FloatInfo info = finfo(dtype);
  const double top = rounded(limit, dtype);
  // 5/8 of the relative spacing rounds to one place, also at a power of two.
  return rounded(top - std::max(0.625 * std::abs(top), info.smallest_normal) * info.eps, dtype);
}

/// The upper half of a word as a number in (0, 1], fine enough near 0 for the tail of a logarithm.
Expr positive_fraction(Expr word, DType dtype) {
  ir::Builder& builder = *word.builder;
  const Expr upper = apply(Op::shift_right, word, builder.integer(32)) & builder.integer(0xffffffff);
  return (cast(upper, dtype) + 0.5) * 0x1p-32;
}

}  // namespace

Variable state() { return detail::random_state(); }

void seed(int64_t value) {
  const detail::RandomTurn turn = detail::random_turn();
  state().assign(detail::random_state_at_start(value));
}

Tensor normal(const Shape& shape, const CreationOptions& options) {
  if (options.dtype && is_complex(*options.dtype)) {
    const Tensor first = normal(shape, {real_type(*options.dtype), options.device});
    return complex(first, normal(shape, {first.dtype(), options.device})) * std::sqrt(0.5);
  }
  const DType dtype = floating_dtype("random::normal", options.dtype);
  return draw("random::normal", {dtype, shape}, options.device, [&](Expr word) {
    // The Box-Muller transform: the upper half gives the radius, and the lower half the angle.
    const DType real = compute_type(dtype);
    const Expr radius = apply(Op::sqrt, -2 * apply(Op::log, positive_fraction(word, real)));
    const Expr angle = cast(cast(word, int32), real) * (std::numbers::pi * 0x1p-31);
    return radius * apply(Op::cos, angle);
  });
}

Tensor uniform(const Shape& shape, const UniformOptions& options) {
  const DType dtype = floating_dtype("random::uniform", options.dtype);
  const double low = options.low;
  const double width = options.high - low;
  if (!(width >= 0) || !std::isfinite(rounded(low, dtype) + rounded(options.high, dtype) +
                                      rounded(width, compute_type(dtype)))) {
    fail<ValueError>("random::uniform: [{}, {}) is not a finite range of {}.", low, options.high,
                     to_string(dtype));
  }
  const double greatest = std::max(just_below(options.high, dtype), low);
  return draw("random::uniform", {dtype, shape}, options.device, [&](Expr word) {
    const Expr value = detail::unit_interval(word, compute_type(dtype)) * width + low;
    return apply(Op::min, value, value.like(greatest));
  });
}

Tensor integers(const Shape& shape, int64_t low, int64_t high, const CreationOptions& options) {
  int64_t count = 0;
  if (__builtin_sub_overflow(high, low, &count) || count <= 0) {
    fail<ValueError>("random::integers: [{}, {}) must hold at least one integer, and fewer than 2^63.", low,
                     high);
  }
  const DType dtype = integer_dtype("random::integers", options.dtype, low, high - 1);
  return draw("random::integers", {dtype, shape}, options.device, [&](Expr word) {
    ir::Builder& builder = *word.builder;
    const Expr modulus = builder.integer(count);
    // The words below this one are too few for a whole range, and would favour some remainders. Where that
    // could show, such a word is replaced: at most one in three is, so 16 tries leave no visible bias.
    const Expr first_fair =
        builder.integer(INT64_MIN + static_cast<int64_t>(-static_cast<uint64_t>(count) % count));
    for (int tries = count > int64_t{1} << 40 ? 16 : 0; tries > 0; --tries) {
      word = select(word < first_fair, detail::random_word(word, builder.integer(tries)), word);
    }
    return apply(Op::mod, word, modulus) + low;
  });
}

Tensor permutation(int64_t n, const CreationOptions& options) {
  if (n < 0) fail<ValueError>("random::permutation: n must not be negative, but it is {}.", n);
  const DType dtype = integer_dtype("random::permutation", options.dtype, 0, std::max<int64_t>(n - 1, 0));
  const detail::Placement placement = detail::placement_for(options.device);
  TensorNest nest("random::permutation");
  const Expr i = nest.loop(n);
  return nest.run({i}, detail::shuffled(detail::draw_key(nest, placement.device), i, n), {dtype, {n}},
                  placement);
}

Tensor categorical(const Tensor& logits, const LastAxisOptions& options) {
  constexpr std::string_view function = "random::categorical";
  detail::check_floating(function, "logits", logits);
  const Shape& shape = logits.shape();
  const int64_t axis = detail::normalize_axis(function, options.axis, shape);
  if (shape[axis] == 0)
    fail<ShapeError>("{}: axis {} of the shape {} has no class to draw.", function, axis, shape_text(shape));
  const Tensor peaks = max(logits, {.axis = axis, .keepdims = true});

  // The class that first rings, of clocks with exponential times, is drawn in proportion to its rate.
  TensorNest nest(function);
  const Exprs indices = nest.loops(shape);
  const DType real = compute_type(logits.dtype());
  const Expr word = detail::random_word(detail::draw_key(nest, logits.device()),
                                        detail::flat_position(nest, indices, shape));
  const Expr fraction = positive_fraction(word, real);
  const Expr time = -apply(Op::log1p, -apply(Op::min, fraction, fraction.like(1 - 0x1p-24)));
  const Expr logit = nest.at(logits, indices);
  const Expr peak = nest.broadcast_at(peaks, indices);
  const Expr score = select(logit == peak, 0, logit - peak) - apply(Op::log, time);
  return argmax(nest.run(indices, score, {real, shape}), {.axis = axis});
}

}  // namespace weft::random
