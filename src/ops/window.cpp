#include "ops/window.hpp"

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

}  // namespace weft::detail
