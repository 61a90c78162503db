// Upsampling, one axis at a time, and pixel shuffle.
#include <algorithm>
#include <array>
#include <cmath>

#include "core/check.hpp"
#include "nn/spatial.hpp"
#include "ops/arguments.hpp"
#include "ops/standard.hpp"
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

/// `step` is the distance between two results, in elements of the input.
Tensor resize_axis(std::string_view function, const Tensor& input, int64_t axis, int64_t count, double step,
                   const InterpolateOptions& options) {
  const Shape view = detail::around_axis(input.shape(), axis);
  const int64_t size = view[1];
  Type type = detail::type_of(input);
  type.shape[axis] = count;
  TensorNest nest(function);
  const Expr outer = nest.loop(view[0]), inner = nest.loop(view[2]);
  const auto element = [&](Expr position) { return nest.at(input, {outer, position, inner}, {view, true}); };
  const auto within = [&](Expr position) { return ir::apply(Op::min, position, nest.integer(size - 1)); };
  const bool is_nearest = options.mode == "nearest";
  if (is_nearest && count % size == 0 && step == static_cast<double>(size) / static_cast<double>(count)) {
    const Expr i = nest.loop(size);
    return nest.run({outer, i, nest.loop(count / size), inner}, element(i), type);
  }
  const Expr i = nest.loop(count);
  if (is_nearest)
    return nest.run({outer, i, inner}, element(within(cast(cast(i, float32) * step, int64))), type);

  if (count == size) return input;
  const Expr index = cast(i, compute_type(type.dtype));
  const double corner_step =
      static_cast<double>(size - 1) / static_cast<double>(std::max<int64_t>(count - 1, 1));
  const Expr place = options.align_corners ? index * corner_step
                                           : ir::apply(Op::max, (index + 0.5) * step - 0.5, index.like(0));
  const Expr left = within(cast(place, int64));
  const Expr part = place - cast(left, place.dtype());
  return nest.run({outer, i, inner}, element(left) * (1 - part) + element(within(left + 1)) * part, type);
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
