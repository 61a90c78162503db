// Upsampling, one axis at a time, and pixel shuffle.
#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "core/check.hpp"
#include "nn/spatial.hpp"
#include "ops/arguments.hpp"
#include "ops/standard.hpp"
#include "tensor/call.hpp"
#include "tensor/context.hpp"
#include "weft/manipulation.hpp"
#include "weft/nn/pooling.hpp"

namespace weft::nn {
namespace {

using detail::TensorNest;
using functional::InterpolateOptions;
using ir::Expr;
using ir::Op;

constexpr std::array linear_modes{"linear", "bilinear", "trilinear"};

void check_options(std::string_view function, const InterpolateOptions& options) {
  if (options.size.values.empty() == options.scale_factor.values.empty()) {
    fail<ValueError>("{}: give exactly one of size and scale_factor.", function);
  }
  if (options.mode != "nearest" && std::ranges::count(linear_modes, options.mode) == 0) {
    fail<ValueError>(R"({}: mode must be "nearest", "linear", "bilinear" or "trilinear", but it is "{}".)",
                     function, options.mode);
  }
  if (options.mode == "nearest" && options.align_corners) {
    fail<ValueError>(R"({}: align_corners is for the linear modes, but the mode is "nearest".)", function);
  }
}

/// Result i lies at `i * step` on an axis of the input, if its pixels are points, and otherwise their centres
/// are lined up.
struct Stretch {
  Shape view;  // of the input, around the axis
  int64_t count;
  double step;
  bool is_nearest, has_points;

  struct Tap {
    Expr position, weight;
  };

  std::vector<Tap> taps(Expr i, DType dtype) const {
    const auto within = [&](Expr position) {
      return ir::apply(Op::min, ir::apply(Op::max, position, constant_like(i, 0)),
                       constant_like(i, view[1] - 1));
    };
    if (is_nearest) return {{within(cast(cast(i, float32) * step, int64)), cast(constant_like(i, 1), dtype)}};
    const Expr index = cast(i, dtype);
    const Expr place =
        has_points ? index * step : ir::apply(Op::max, (index + 0.5) * step - 0.5, index.like(0));
    const Expr left = within(cast(place, int64)), part = place - cast(left, dtype);
    return {{left, 1 - part}, {within(left + 1), part}};
  }
};

Tensor stretched(std::string_view function, const Tensor& input, const Stretch& stretch, const Type& type) {
  TensorNest nest(function);
  const Expr outer = nest.loop(stretch.view[0]), i = nest.loop(stretch.count),
             inner = nest.loop(stretch.view[2]);
  Expr sum;
  for (const auto& [position, weight] : stretch.taps(i, compute_type(type.dtype))) {
    const Expr element = nest.at(input, {outer, position, inner}, {stretch.view});
    const Expr term = stretch.is_nearest ? element : element * weight;
    sum = sum ? sum + term : term;
  }
  return nest.run({outer, i, inner}, sum, type);
}

/// Each element sums over the few results that can have read it. Derived, this would be a sum by index.
Tensor stretch_gradient(const Tensor& cotangent, const Stretch& stretch, const Type& type) {
  constexpr double rounding = 0.25;  // of a result's position, at most
  const auto& [view, count, step, is_nearest, has_points] = stretch;
  const double reach = is_nearest ? 1 : 2, start = 1 - reach + (has_points ? 0 : (1 - step) / 2);
  const double most = std::floor(reach / step + 2 * rounding) + 1;
  const bool reads_all = most >= static_cast<double>(count);
  TensorNest nest("interpolate");
  const Expr outer = nest.loop(view[0]), own = nest.loop(view[1]), inner = nest.loop(view[2]);
  const Expr k = nest.loop(reads_all ? count : static_cast<int64_t>(most));
  Expr i = k;
  if (!reads_all) {
    const Expr first = cast(ir::apply(Op::ceil, (cast(own, float32) + start) * (1 / step) - rounding), int64);
    const Expr last_start = nest.integer(count - static_cast<int64_t>(most));
    i = i + ir::apply(Op::min, ir::apply(Op::max, first, nest.integer(0)), last_start);
  }
  Expr share = nest.real(0, compute_type(type.dtype));
  for (const auto& [position, weight] : stretch.taps(i, share.dtype()))
    share = share + select(position == own, weight, 0.0);
  const Expr flow = nest.at(cotangent, {outer, i, inner}, {Shape{view[0], count, view[2]}});
  return nest.run({outer, own, inner}, nest.reduce(Op::add, {k}, ir::apply(Op::chain, share, flow)), type);
}

/// `step` is the distance between two results, in elements of the input.
Tensor resize_axis(std::string_view function, const Tensor& input, int64_t axis, int64_t count, double step,
                   const InterpolateOptions& options) {
  // Beyond this, float32 rounds the positions by more than the gradient allows for.
  constexpr int64_t most_exact = 1 << 18;
  const Shape view = detail::around_axis(input.shape(), axis);
  const int64_t size = view[1];
  Type type = detail::type_of(input);
  type.shape[axis] = count;
  const bool is_nearest = options.mode == "nearest";
  if (is_nearest && count % size == 0 && step == static_cast<double>(size) / static_cast<double>(count)) {
    TensorNest nest(function);
    const Expr outer = nest.loop(view[0]), i = nest.loop(size), inner = nest.loop(view[2]);
    return nest.run({outer, i, nest.loop(count / size), inner}, nest.at(input, {outer, i, inner}, {view}),
                    type);
  }
  if (!is_nearest && count == size) return input;
  if (options.align_corners)
    step = static_cast<double>(size - 1) / static_cast<double>(std::max<int64_t>(count - 1, 1));
  const Stretch stretch{view, count, step, is_nearest, is_nearest || options.align_corners};
  if (!is_floating(type.dtype) || !detail::is_transforming() || count > most_exact)
    return stretched(function, input, stretch, type);
  const auto define = [=](const Tensors& inputs) {
    return Tensors{stretched("interpolate", inputs[0], stretch, type)};
  };
  const auto vjp = [=](const Tensors& inputs, const Tensors& /*outputs*/, const Tensors& cotangents,
                       const std::vector<bool>& /*wanted*/) {
    return Tensors{stretch_gradient(cotangents[0], stretch, detail::type_of(inputs[0]))};
  };
  const Shape settings{axis, count, std::bit_cast<int64_t>(step), is_nearest ? 1 : 0,
                       stretch.has_points ? 1 : 0};
  return detail::call({"interpolate", settings, define, {vjp}}, {input})[0];
}

/// Empty where runtimes round the places in ways of their own.
std::optional<detail::StandardFunction> standard_resize(const InterpolateOptions& options, int64_t rank) {
  using Kind = detail::StandardFunction::Kind;
  Shape factors;
  for (const double factor : options.scale_factor.values) {
    if (!(factor >= 1 && factor < 1024) || factor != std::floor(factor)) return std::nullopt;
    factors.push_back(std::lround(factor));
  }
  if (factors.size() == 1) factors.resize(rank, factors[0]);
  if (options.mode == "nearest" && factors.empty()) return std::nullopt;
  const Kind linear = options.align_corners ? Kind::stretch_corners : Kind::stretch;
  return {{options.mode == "nearest" ? Kind::repeat : linear, factors}};
}

Tensor resize(std::string_view function, const Tensor& input, const InterpolateOptions& options) {
  check_options(function, options);
  const int64_t rank = input.ndim() - 2;
  if (rank < 1 || rank > 3) {
    fail<ShapeError>("{}: the input must have shape (N, C) and then 1 to 3 spatial axes, but it has {}.",
                     function, shape_text(input.shape()));
  }
  detail::check_spatial(function, input, rank);
  if (options.mode != "nearest" && options.mode != linear_modes.at(rank - 1)) {
    fail<ValueError>(R"({}: for an input of shape {}, use the mode "{}" instead of "{}".)", function,
                     shape_text(input.shape()), linear_modes.at(rank - 1), options.mode);
  }
  const std::vector<double>& factors = options.scale_factor.values;
  if (factors.size() > 1 && std::ssize(factors) != rank) {
    fail<ValueError>(
        "{}: scale_factor must be one number, or one for each of {} spatial axes, but it has {}.", function,
        rank, factors.size());
  }
  if (const auto standard = standard_resize(options, rank);
      standard && detail::StandardFunctions::are_marked()) {
    return detail::StandardFunctions::mark(
        *standard, {input}, [&](const Tensors& all) { return resize(function, all[0], options); });
  }
  Tensor result = input;
  for (int64_t axis = rank - 1; axis >= 0; --axis) {
    const auto size = static_cast<double>(input.shape()[2 + axis]);
    if (factors.empty()) {
      const int64_t count = detail::per_axis(function, "size", options.size, rank, 1)[axis];
      result = resize_axis(function, result, 2 + axis, count, size / static_cast<double>(count), options);
      continue;
    }
    const double factor = factors[factors.size() == 1 ? 0 : axis];
    const double count = std::floor(size * factor);
    if (!(count >= 1 && count <= INT32_MAX)) {
      fail<ValueError>("{}: a scale_factor of {} would give an axis of the input {} the size {}.", function,
                       factor, shape_text(input.shape()), count);
    }
    result = resize_axis(function, result, 2 + axis, std::lround(count), 1 / factor, options);
  }
  return result;
}

int64_t checked_factor(std::string_view function, int64_t factor) {
  return detail::per_axis(function, "the factor", factor, 1, 1)[0];
}

/// Sees the last three axes as `parts`, reorders those, and joins them into `image`.
Tensor rearrange(const Tensor& input, Shape parts, const std::vector<int64_t>& order, const Shape& image) {
  Shape shape(input.shape().begin(), input.shape().end() - 3);
  parts.insert(parts.begin(), element_count(shape));
  shape.insert(shape.end(), image.begin(), image.end());
  return reshape(permute_dims(reshape(input, parts), order), shape);
}

}  // namespace

Tensor functional::interpolate(const Tensor& input, const InterpolateOptions& options) {
  return resize("interpolate", input, options);
}

Tensor functional::pixel_shuffle(const Tensor& input, int64_t upscale_factor) {
  const int64_t r = checked_factor("pixel_shuffle", upscale_factor);
  const auto end = input.shape().end();
  if (input.ndim() < 3 || end[-3] % (r * r) != 0) {
    fail<ShapeError>("pixel_shuffle: the input must be (..., C, H, W) with C a multiple of {}, but it is {}.",
                     r * r, shape_text(input.shape()));
  }
  const int64_t c = end[-3] / (r * r), h = end[-2], w = end[-1];
  return rearrange(input, {c, r, r, h, w}, {0, 1, 4, 2, 5, 3}, {c, h * r, w * r});
}

Tensor functional::pixel_unshuffle(const Tensor& input, int64_t downscale_factor) {
  const int64_t r = checked_factor("pixel_unshuffle", downscale_factor);
  const auto end = input.shape().end();
  if (input.ndim() < 3 || end[-2] % r != 0 || end[-1] % r != 0) {
    fail<ShapeError>(
        "pixel_unshuffle: the input must be (..., C, H, W) with H and W multiples of {}, but it is {}.", r,
        shape_text(input.shape()));
  }
  const int64_t c = end[-3], h = end[-2] / r, w = end[-1] / r;
  return rearrange(input, {c, h, r, w, r}, {0, 1, 3, 5, 2, 4}, {c * r * r, h, w});
}

Upsample::Upsample(const InterpolateOptions& options)
    : Layer("Upsample", "mode=" + options.mode), options_(options) {
  check_options("Upsample", options);
}

Tensor Upsample::operator()(const Tensor& input) const { return resize("Upsample", input, options_); }

PixelShuffle::PixelShuffle(int64_t upscale_factor)
    : Layer("PixelShuffle", fmt::format("upscale_factor={}", upscale_factor)),
      factor_(checked_factor("PixelShuffle", upscale_factor)) {}

PixelUnshuffle::PixelUnshuffle(int64_t downscale_factor)
    : Layer("PixelUnshuffle", fmt::format("downscale_factor={}", downscale_factor)),
      factor_(checked_factor("PixelUnshuffle", downscale_factor)) {}

}  // namespace weft::nn
