#include "weft/methods.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/check.hpp"
#include "ops/arguments.hpp"
#include "tensor/apply.hpp"
#include "weft/ops.hpp"

namespace weft {
namespace {

Tensor with_axes_swapped(const Tensor& x, int64_t axis1, int64_t axis2) {
  std::vector<int64_t> order(x.ndim());
  std::iota(order.begin(), order.end(), 0);
  const int64_t first = detail::normalize_axis("swapaxes", axis1, x.shape());
  const int64_t second = detail::normalize_axis("swapaxes", axis2, x.shape());
  std::swap(order[first], order[second]);
  return permute_dims(x, order);
}

Tensor diagonal_of(const Tensor& x, int64_t offset, int64_t axis1, int64_t axis2) {
  const Tensor matrices =
      moveaxis(x, detail::normalize_axes("diagonal", {axis1, axis2}, x.shape()), {-2, -1});
  Shape shape(matrices.shape().begin(), matrices.shape().end() - 2);
  const int64_t height = matrices.shape()[shape.size()], width = matrices.shape().back();
  offset = std::clamp(offset, -height, width);
  const int64_t top = std::max<int64_t>(-offset, 0), left = std::max<int64_t>(offset, 0);
  shape.push_back(std::min(height - top, width - left));
  if (element_count(shape) == 0) return detail::filled({x.dtype(), shape}, 0, detail::placement_of(x));
  detail::TensorNest nest("diagonal");
  const ir::Exprs domain = nest.loops(shape);
  ir::Exprs subscripts = domain;
  subscripts.back() = domain.back() + top;
  subscripts.push_back(domain.back() + left);
  return nest.run(domain, nest.at(matrices, subscripts), {x.dtype(), shape});
}

Tensor trace_of(const Tensor& x) {
  if (x.ndim() == 2) return sum(diagonal_of(x, 0, 0, 1));
  fail<ShapeError>("trace: expected a matrix, but the shape is {}. Sum the last axis of its diagonal().",
                   shape_text(x.shape()));
}

Tensor to_decimals(const Tensor& x, int64_t decimals) {
  if (decimals == 0 || (decimals > 0 && !is_floating(x.dtype()))) return round(x);
  const Tensor wide = astype(x, is_floating(x.dtype()) ? compute_type(x.dtype()) : float64);
  const double unit = std::pow(10.0, std::abs(static_cast<double>(decimals)));
  const Tensor rounded = decimals > 0 ? round(wide * unit) / unit : round(wide / unit) * unit;
  return astype(where(isfinite(rounded), rounded, wide), x.dtype());
}

Tensor dot_of(const Tensor& a, const Tensor& b) {
  if (a.ndim() <= 2 && b.ndim() <= 2) return matmul(a, b);
  fail<ShapeError>(
      "dot: expected vectors or matrices, but the shapes are {} and {}. Use matmul for stacks of matrices, "
      "or "
      "tensordot.",
      shape_text(a.shape()), shape_text(b.shape()));
}

}  // namespace

template <class Self>
Tensor ArrayMethods<Self>::self() const {
  return static_cast<const Self&>(*this);
}

template <class Self>
Tensor ArrayMethods<Self>::astype(DType dtype) const {
  return weft::astype(self(), dtype);
}

template <class Self>
Tensor ArrayMethods<Self>::sum(const SumOptions& options) const {
  return weft::sum(self(), options);
}

template <class Self>
Tensor ArrayMethods<Self>::prod(const SumOptions& options) const {
  return weft::prod(self(), options);
}

template <class Self>
Tensor ArrayMethods<Self>::mean(const ReduceOptions& options) const {
  return weft::mean(self(), options);
}

template <class Self>
Tensor ArrayMethods<Self>::any(const ReduceOptions& options) const {
  return weft::any(self(), options);
}

template <class Self>
Tensor ArrayMethods<Self>::all(const ReduceOptions& options) const {
  return weft::all(self(), options);
}

template <class Self>
Tensor ArrayMethods<Self>::argmax(const ArgOptions& options) const {
  return weft::argmax(self(), options);
}

template <class Self>
Tensor ArrayMethods<Self>::argmin(const ArgOptions& options) const {
  return weft::argmin(self(), options);
}

template <class Self>
Tensor ArrayMethods<Self>::max() const {
  return weft::max(self());
}

template <class Self>
Tensor ArrayMethods<Self>::min() const {
  return weft::min(self());
}

template <class Self>
Tensor ArrayMethods<Self>::argsort(const LastAxisOptions& options) const {
  return weft::argsort(self(), {.axis = options.axis});
}

template <class Self>
Tensor ArrayMethods<Self>::cumsum(const OptionalAxisOptions& options) const {
  return cumulative_sum(options.axis ? self() : flatten(), {.axis = options.axis});
}

template <class Self>
Tensor ArrayMethods<Self>::cumprod(const OptionalAxisOptions& options) const {
  return cumulative_prod(options.axis ? self() : flatten(), {.axis = options.axis});
}

template <class Self>
Tensor ArrayMethods<Self>::reshape(const Shape& shape) const {
  return weft::reshape(self(), shape);
}

template <class Self>
Tensor ArrayMethods<Self>::flatten() const {
  const Tensor x = self();
  return weft::reshape(x, {x.size()});
}

template <class Self>
Tensor ArrayMethods<Self>::ravel() const {
  return flatten();
}

template <class Self>
Tensor ArrayMethods<Self>::squeeze(const Axes& axis) const {
  const Tensor x = self();
  if (axis.list()) return weft::squeeze(x, axis);
  Shape kept = x.shape();
  std::erase(kept, 1);
  return weft::reshape(x, kept);
}

template <class Self>
Tensor ArrayMethods<Self>::swapaxes(int64_t axis1, int64_t axis2) const {
  return with_axes_swapped(self(), axis1, axis2);
}

template <class Self>
Tensor ArrayMethods<Self>::diagonal(int64_t offset, int64_t axis1, int64_t axis2) const {
  return diagonal_of(self(), offset, axis1, axis2);
}

template <class Self>
Tensor ArrayMethods<Self>::trace() const {
  return trace_of(self());
}

template <class Self>
Tensor ArrayMethods<Self>::take(const Tensor& indices, const OptionalAxisOptions& options) const {
  return weft::take(options.axis ? self() : flatten(), indices, options);
}

template <class Self>
Tensor ArrayMethods<Self>::clip(const ClipOptions& options) const {
  return weft::clip(self(), options);
}

template <class Self>
Tensor ArrayMethods<Self>::clip(const Operand& min, const Operand& max) const {
  return weft::clip(self(), min, max);
}

template <class Self>
Tensor ArrayMethods<Self>::round(int64_t decimals) const {
  return to_decimals(self(), decimals);
}

template <class Self>
Tensor ArrayMethods<Self>::dot(const Tensor& other) const {
  return dot_of(self(), other);
}

template class ArrayMethods<Tensor>;
template class ArrayMethods<Variable>;

}  // namespace weft
