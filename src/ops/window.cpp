#include "ops/window.hpp"

#include <array>

#include "core/check.hpp"
#include "ops/arguments.hpp"
#include "ops/view.hpp"

namespace weft::detail {

using ir::Expr;
using ir::Op;

Expr Fold::plain_axis(int64_t size) {
  computed_.push_back(size);
  first_.push_back(0);
  kept_.push_back(size);
  return domain_.emplace_back(nest.loop(size));
}

Fold::Source Fold::folded_axis(const Window& window) {
  if (window.stride > 1 && window.dilation == 1) {
    // Periods start at the padding, unless starting at the first element takes no more windows for each.
    const int64_t windows = ceil_div(window.taps, window.stride);
    const int64_t ahead = ceil_div(window.before, window.stride);
    const bool from_first =
        ceil_div(ahead * window.stride - window.before + window.taps, window.stride) == windows;
    const int64_t skipped = from_first ? 0 : window.before;
    const int64_t periods = ceil_div(skipped + window.size, window.stride);
    computed_.push_back(periods * window.stride);
    first_.push_back(skipped);
    kept_.push_back(window.size);
    const Expr period = domain_.emplace_back(nest.loop(periods));
    const Expr phase = domain_.emplace_back(nest.loop(window.stride));
    const Expr back = summed_.emplace_back(nest.loop(windows));
    const Expr behind = from_first ? back - ahead : back;
    return {period - behind, behind * window.stride + phase + (window.before - skipped)};
  }
  const Expr element = plain_axis(window.size);
  const Expr tap = summed_.emplace_back(nest.loop(window.taps));
  const Expr start = element + window.before - tap * window.dilation;
  if (window.stride == 1) return {start, tap};
  const Expr stride = nest.integer(window.stride);
  on_grid_ = on_grid_ & (ir::apply(Op::mod, start, stride) == 0);
  return {ir::apply(Op::floor_div, start, stride), tap};
}

Tensor Fold::sum(Expr term, const Type& type) {
  const Expr total = nest.reduce(Op::add, summed_, select(on_grid_, term, 0.0));
  if (computed_ == kept_) return nest.run(domain_, total, type);
  std::vector<ViewAxis> axes = same_axes(std::ssize(kept_));
  for (size_t axis = 0; axis < axes.size(); ++axis) axes[axis].start = first_[axis];
  return with_shape(view(nest.run(domain_, total, {type.dtype, computed_}), kept_, axes), type.shape);
}

std::string sizes_text(const nn::Sizes& sizes) {
  return sizes.values.size() == 1 ? std::to_string(sizes.values[0]) : shape_text(sizes.values);
}

Shape per_axis(std::string_view function, std::string_view argument, const nn::Sizes& given, int64_t rank,
               int64_t least) {
  constexpr int64_t most = INT32_MAX;
  const Shape& values = given.values;
  if (values.size() != 1 && std::ssize(values) != rank) {
    fail<ValueError>("{}: {} must be one number, or one for each of {} spatial axes, but it is {}.", function,
                     argument, rank, sizes_text(given));
  }
  for (const int64_t value : values) {
    if (value >= least && value <= most) continue;
    fail<ValueError>("{}: {} must be from {} to {}, but it is {}.", function, argument, least, most,
                     sizes_text(given));
  }
  return values.size() == 1 ? Shape(rank, values[0]) : values;
}

void check_spatial(std::string_view function, const Tensor& input, int64_t rank) {
  constexpr std::array names{"L", "H, W", "D, H, W"};
  const Shape& shape = input.shape();
  if (input.ndim() != rank + 1 && input.ndim() != rank + 2) {
    fail<ShapeError>("{0}: the input must have shape (N, C, {1}) or (C, {1}), but it has {2}.", function,
                     names.at(rank - 1), shape_text(shape));
  }
  if (element_count(std::span(shape).last(rank + 1)) == 0) {
    fail<ShapeError>("{}: only the batch may be empty, but the input has shape {}.", function,
                     shape_text(shape));
  }
  check_floating(function, "the input", input);
}

void check_fits(std::string_view function, const Tensor& input, const Window& window, int64_t padding) {
  if (window.span() <= window.size + padding) return;
  fail<ShapeError>(
      "{}: the kernel spans {} elements, but an axis of the input {} has only {} with its padding. Use a "
      "smaller kernel or more padding.",
      function, window.span(), shape_text(input.shape()), window.size + padding);
}

}  // namespace weft::detail
