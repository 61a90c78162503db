// The same elements in other arrangements.
#pragma once

#include <initializer_list>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "weft/axes.hpp"
#include "weft/tensor.hpp"

namespace weft {

/// One size may be -1, which stands for whatever is left.
Tensor reshape(const Tensor& x, const Shape& shape);
/// Adds an axis of size 1, at that position of the result.
Tensor expand_dims(const Tensor& x, const AxisOptions& options = {});
/// Removes axes of size 1.
Tensor squeeze(const Tensor& x, const Axes& axis);

/// Axis i of the result is axis `axes[i]` of `x`.
Tensor permute_dims(const Tensor& x, const std::vector<int64_t>& axes);
Tensor moveaxis(const Tensor& x, const Axes& source, const Axes& destination);

Tensor broadcast_to(const Tensor& x, const Shape& shape);
Tensors broadcast_arrays(const Tensors& arrays);

struct ConcatOptions {
  std::optional<int64_t> axis = 0;  ///< std::nullopt flattens the tensors first
};
/// Joins along an existing axis.
Tensor concat(const Tensors& arrays, const ConcatOptions& options = {});
/// Joins along a new axis.
Tensor stack(const Tensors& arrays, const AxisOptions& options = {});
Tensors unstack(const Tensor& x, const AxisOptions& options = {});
/// Cuts an axis into that many equal parts, as NumPy does.
Tensors split(const Tensor& x, int64_t sections, const AxisOptions& options = {});
/// Cuts an axis before each of the positions, which ascend and are read as a slice's bounds.
Tensors split(const Tensor& x, const std::vector<int64_t>& indices, const AxisOptions& options = {});
/// Without this, `{3}` would be a number of parts.
Tensors split(const Tensor& x, std::initializer_list<int64_t> indices, const AxisOptions& options = {});

Tensor flip(const Tensor& x, const AxesOptions& options = {});
/// Shifts cyclically. Without an axis, the elements move in row-major order.
Tensor roll(const Tensor& x, int64_t shift, const AxesOptions& options = {});
Tensor roll(const Tensor& x, const std::vector<int64_t>& shifts, const AxesOptions& options);

/// Repeats each element; without an axis, `x` is flattened first. A tensor of counts is eager only.
Tensor repeat(const Tensor& x, const Operand& repeats, const OptionalAxisOptions& options = {});
/// Repeats the whole; `repetitions` is matched to the last axes.
Tensor tile(const Tensor& x, const std::vector<int64_t>& repetitions);

struct PadOptions {
  std::string mode = "constant";  ///< or "edge", "reflect", "symmetric" or "wrap", as in NumPy
  Scalar constant_values = 0;
};
/// `pad_width` holds (before, after) for each axis, or one pair for all.
Tensor pad(const Tensor& x, const std::vector<std::pair<int64_t, int64_t>>& pad_width,
           const PadOptions& options = {});

}  // namespace weft
