#include <algorithm>
#include <array>

#include "core/check.hpp"
#include "ops/arguments.hpp"
#include "tensor/apply.hpp"
#include "tensor/call.hpp"
#include "tensor/context.hpp"
#include "weft/manipulation.hpp"

namespace weft {
namespace {

using ir::Expr;
using ir::Exprs;
using ir::Op;
using Widths = std::vector<std::pair<int64_t, int64_t>>;

/// The position on an axis of `size` that shows at `place`, which may be beyond either end.
Expr continued(std::string_view mode, Expr place, int64_t size) {
  const auto number = [&](int64_t value) { return place.builder->integer(value); };
  if (size == 1) return number(0);
  if (mode == "edge") return apply(Op::min, apply(Op::max, place, number(0)), number(size - 1));
  if (mode == "wrap") return apply(Op::mod, place, number(size));
  const bool repeats_edge = mode == "symmetric";
  const int64_t period = repeats_edge ? 2 * size : 2 * size - 2;
  const Expr phase = apply(Op::mod, place, number(period));
  return apply(Op::min, phase, (repeats_edge ? period - 1 : period) - phase);
}

Tensor with_borders(const Tensor& x, const Widths& widths, const PadOptions& options) {
  const bool constant = options.mode == "constant";
  detail::TensorNest nest("pad");
  Shape shape;
  Exprs indices, subscripts;
  Expr inside = nest.integer(1, bool_);
  for (const int64_t size : x.shape()) {
    const auto [before, after] = widths[shape.size()];
    const bool grows = before + after > 0;
    const Expr place = indices.emplace_back(nest.loop(shape.emplace_back(before + size + after))) - before;
    subscripts.push_back(grows && !constant ? continued(options.mode, place, size) : place);
    if (grows) inside = inside & (place >= 0) & (place < size);
  }
  Expr value = nest.at(x, subscripts, {.padded = constant});
  if (constant && (options.constant_values.real() != 0 || options.constant_values.imag() != 0))
    value = select(inside, value, detail::scalar_constant(nest, "pad", options.constant_values, x.dtype()));
  return nest.run(indices, value, {x.dtype(), shape}, detail::placement_of(x));
}

/// Adds the borders of one axis, which are shorter than what they surround, to where they came from.
Tensor folded(const Tensor& padded, size_t axis, int64_t before, int64_t after, std::string_view mode) {
  Shape shape = padded.shape();
  const int64_t size = shape[axis] -= before + after, gap = mode == "reflect" ? 0 : 1;
  detail::TensorNest nest("pad");
  const Exprs indices = nest.loops(shape);
  const Expr own = indices[axis];
  const auto at = [&](Expr place) {
    Exprs subscripts = indices;
    subscripts[axis] = place + before;
    return nest.at(padded, subscripts, {.padded = true});
  };
  const auto border = [&](int64_t first, int64_t width) {
    const Expr step = nest.loop(width);
    return nest.reduce(Op::add, {step}, at(step + first));
  };
  const Expr left = mode == "wrap" ? own - size : -gap - own,
             right = mode == "wrap" ? own + size : 2 * size - 2 + gap - own;
  Expr sum = at(own);
  if (before > 0)
    sum = sum +
          (mode == "edge" ? select(own == 0, border(-before, before), 0.0) : select(left < 0, at(left), 0.0));
  if (after > 0) {
    sum = sum + (mode == "edge" ? select(own == size - 1, border(size, after), 0.0)
                                : select(right >= size, at(right), 0.0));
  }
  return nest.run(indices, sum, {padded.dtype(), shape});
}

}  // namespace

Tensor pad(const Tensor& x, const Widths& pad_width, const PadOptions& options) {
  constexpr std::array<std::string_view, 5> modes{"constant", "edge", "reflect", "symmetric", "wrap"};
  const auto mode = std::ranges::find(modes, options.mode) - modes.begin();
  if (mode == std::ssize(modes)) {
    fail<ValueError>(
        R"(pad: mode must be "constant", "edge", "reflect", "symmetric" or "wrap", but it is "{}".)",
        options.mode);
  }
  if (pad_width.size() != 1 && std::ssize(pad_width) != x.ndim()) {
    fail<ShapeError>("pad: give one pair of widths, or one for each axis of the shape {}, not {}.",
                     shape_text(x.shape()), pad_width.size());
  }
  Widths widths;
  std::vector<int64_t> settings{mode};
  bool folds = mode != 0 && is_floating(x.dtype()) && detail::is_transforming();
  for (const int64_t size : x.shape()) {
    const auto [before, after] = widths.emplace_back(pad_width[pad_width.size() == 1 ? 0 : widths.size()]);
    if (before < 0 || after < 0 || before > INT64_MAX / 4 || after > INT64_MAX / 4)
      fail<ValueError>("pad: cannot pad by ({}, {}). To shorten an axis, slice it.", before, after);
    if (before + after > 0 && mode != 0 && size == 0) {
      fail<ShapeError>("pad: mode \"{}\" cannot continue an empty axis of the shape {}.", options.mode,
                       shape_text(x.shape()));
    }
    folds = folds && std::max(before, after) < size;
    settings.insert(settings.end(), {before, after});
  }
  if (!folds) return with_borders(x, widths, options);
  const std::string name(options.mode);
  const auto define = [=](const Tensors& inputs) {
    return Tensors{with_borders(inputs[0], widths, {.mode = name})};
  };
  // The derived gradient would be a sum by index, which a GPU sorts for.
  const auto vjp = [=](const Tensors& /*inputs*/, const Tensors& /*outputs*/, const Tensors& cotangents,
                       const std::vector<bool>& /*wanted*/) {
    Tensor gradient = cotangents[0];
    for (size_t axis = 0; axis < widths.size(); ++axis) {
      const auto [before, after] = widths[axis];
      if (before + after > 0) gradient = folded(gradient, axis, before, after, name);
    }
    return Tensors{gradient};
  };
  return detail::call({"pad", settings, define, {vjp}}, {x})[0];
}

}  // namespace weft
