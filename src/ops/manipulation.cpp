// Rearranging the elements of one tensor.
#include "weft/manipulation.hpp"

#include <algorithm>

#include "core/check.hpp"
#include "ops/arguments.hpp"
#include "ops/gather.hpp"
#include "ops/memo.hpp"
#include "ops/view.hpp"
#include "weft/indexing.hpp"

namespace weft {
namespace {

using detail::ViewAxis;

Shape resolved_shape(const Shape& from, const Shape& wanted) {
  Shape shape = wanted;
  const auto open = std::ranges::find(shape, -1);
  if (open != shape.end()) *open = 1;
  if (std::ranges::any_of(shape, [](int64_t size) { return size < 0; })) {
    fail<ShapeError>("reshape: only one size may be -1 and no other negative, but the shape is {}.",
                     shape_text(wanted));
  }
  const int64_t count = element_count(from);
  const int64_t known = element_count(shape);
  if (open != shape.end() && known == 0) {
    fail<ShapeError>("reshape: the -1 in {} could be any size, since another is 0. Give it.",
                     shape_text(wanted));
  }
  if (open != shape.end()) *open = count / known;
  if (element_count(shape) != count) {
    fail<ShapeError>("reshape: the {} elements of the shape {} do not fill the shape {}.", count,
                     shape_text(from), shape_text(wanted));
  }
  return shape;
}

Tensor roll_axis(const Tensor& x, int64_t shift, int64_t axis) {
  const int64_t size = x.shape()[axis];
  const int64_t wrapped = size == 0 ? 0 : (shift % size + size) % size;
  if (wrapped == 0) return x;
  detail::MemoKey key{axis, wrapped};
  return detail::memoised("roll", {&x, 1}, key, [&](detail::InputNest& nest) {
    const ir::Exprs indices = nest.loops(x.shape());
    const auto shifted = [&](int64_t distance) {
      ir::Exprs subscripts = indices;
      subscripts[axis] = indices[axis] - distance;
      return nest.at(0, subscripts, {.padded = true});
    };
    return nest.store(indices, select(indices[axis] < wrapped, shifted(wrapped - size), shifted(wrapped)),
                      detail::type_of(x));
  });
}

void check_repeats(std::string_view function, int64_t count) {
  if (count < 0) fail<ValueError>("{}: a count must not be negative, but one is {}.", function, count);
}

Tensor repeat_evenly(const Tensor& x, int64_t count, int64_t axis) {
  check_repeats("repeat", count);
  const Shape around = detail::around_axis(x.shape(), axis);
  const Tensor spread = broadcast_to(reshape(x, {around[0], around[1], 1, around[2]}),
                                     {around[0], around[1], count, around[2]});
  Shape shape = x.shape();
  shape[axis] *= count;
  return reshape(spread, shape);
}

}  // namespace

Tensor reshape(const Tensor& x, const Shape& shape) {
  if (shape == x.shape()) return x;
  detail::MemoKey key{};
  return detail::memoised("reshape", {&x, 1}, key.add(shape), [&](detail::InputNest& /*nest*/) {
    return ir::copy_node(0, detail::type_of(x), resolved_shape(x.shape(), shape));
  });
}

Tensor expand_dims(const Tensor& x, const AxisOptions& options) {
  Shape shape = x.shape();
  shape.insert(shape.begin() + detail::normalize_new_axis("expand_dims", options.axis, x.shape()), 1);
  return reshape(x, shape);
}

Tensor squeeze(const Tensor& x, const Axes& axis) {
  Shape shape = x.shape();
  for (const int64_t removed : detail::normalize_axes("squeeze", axis, x.shape())) {
    if (shape[removed] == 1) {
      shape[removed] = -1;
    } else if (axis.list()) {
      fail<ShapeError>("squeeze: axis {} of the shape {} does not have size 1.", removed,
                       shape_text(x.shape()));
    }
  }
  std::erase(shape, -1);
  return reshape(x, shape);
}

Tensor permute_dims(const Tensor& x, const std::vector<int64_t>& axes) {
  if (std::ssize(axes) != x.ndim()) {
    fail<ShapeError>("permute_dims: {} must name each axis of the shape {} once.", shape_text(axes),
                     shape_text(x.shape()));
  }
  Shape shape;
  std::vector<ViewAxis> sources(x.ndim());
  for (const int64_t axis : detail::normalize_axes("permute_dims", axes, x.shape())) {
    sources[axis].axis = std::ssize(shape);
    shape.push_back(x.shape()[axis]);
  }
  return detail::view(x, shape, sources);
}

Tensor moveaxis(const Tensor& x, const Axes& source, const Axes& destination) {
  const std::vector<int64_t> from = detail::normalize_axes("moveaxis", source, x.shape());
  const std::vector<int64_t> to = detail::normalize_axes("moveaxis", destination, x.shape());
  if (from.size() != to.size()) {
    fail<ShapeError>("moveaxis: the sources {} and the destinations {} differ in number.", shape_text(from),
                     shape_text(to));
  }
  std::vector<int64_t> order(x.ndim(), -1);
  for (size_t i = 0; i < from.size(); ++i) order[to[i]] = from[i];
  for (int64_t axis = 0; axis < x.ndim(); ++axis) {
    if (std::ranges::count(from, axis) == 0) *std::ranges::find(order, -1) = axis;
  }
  return permute_dims(x, order);
}

Tensor broadcast_to(const Tensor& x, const Shape& shape) {
  if (shape == x.shape()) return x;
  detail::MemoKey key{};
  return detail::memoised("broadcast_to", {&x, 1}, key.add(shape), [&](detail::InputNest& nest) {
    detail::check_shape("broadcast_to", shape);
    if (!detail::broadcasts_to(x.shape(), shape)) {
      fail<ShapeError>("broadcast_to: the shape {} does not broadcast to {}.", shape_text(x.shape()),
                       shape_text(shape));
    }
    const ir::Exprs indices = nest.loops(shape);
    return nest.store(indices, nest.broadcast_at(0, indices), {x.dtype(), shape});
  });
}

Tensors broadcast_arrays(const Tensors& arrays) {
  Shape shape;
  for (const Tensor& x : arrays) shape = detail::broadcast_shapes("broadcast_arrays", shape, x.shape());
  Tensors results;
  for (const Tensor& x : arrays) results.push_back(broadcast_to(x, shape));
  return results;
}

Tensor flip(const Tensor& x, const AxesOptions& options) {
  std::vector<ViewAxis> axes = detail::same_axes(x.ndim());
  for (const int64_t axis : detail::normalize_axes("flip", options.axis, x.shape())) {
    axes[axis] = {axis, x.shape()[axis] - 1, -1};
  }
  return detail::view(x, x.shape(), axes);
}

Tensor roll(const Tensor& x, int64_t shift, const AxesOptions& options) {
  const size_t count = options.axis.list() ? options.axis.list()->size() : 1;
  return roll(x, std::vector<int64_t>(count, shift), options);
}

Tensor roll(const Tensor& x, const std::vector<int64_t>& shifts, const AxesOptions& options) {
  const std::optional<std::vector<int64_t>>& axes = options.axis.list();
  if (shifts.size() != (axes ? axes->size() : 1)) {
    fail<ShapeError>("roll: give one axis for each of the shifts {}.", shape_text(shifts));
  }
  if (!axes) return reshape(roll_axis(reshape(x, {x.size()}), shifts[0], 0), x.shape());
  Tensor result = x;
  for (size_t i = 0; i < shifts.size(); ++i) {
    result = roll_axis(result, shifts[i], detail::normalize_axis("roll", (*axes)[i], x.shape()));
  }
  return result;
}

Tensor repeat(const Tensor& x, const Operand& repeats, const OptionalAxisOptions& options) {
  const Tensor source = options.axis ? x : reshape(x, {x.size()});
  const int64_t axis = detail::normalize_axis("repeat", options.axis.value_or(0), source.shape());
  if (repeats.is_scalar()) {
    if (is_floating(repeats.scalar().dtype())) {
      fail<TypeError>("repeat: repeats must be an integer, but it is {}.", repeats.scalar().real());
    }
    return repeat_evenly(source, repeats.scalar().integer(), axis);
  }
  detail::check_integer("repeat", "repeats", repeats.tensor());
  const int64_t size = source.shape()[axis];
  if (!detail::broadcasts_to(repeats.tensor().shape(), {size})) {
    fail<ShapeError>("repeat: give one count or {}, but repeats has the shape {}.", size,
                     shape_text(repeats.tensor().shape()));
  }
  const std::vector<int64_t> counts = detail::values_for_shape("repeat", repeats.tensor());
  if (counts.size() == 1) return repeat_evenly(source, counts[0], axis);
  std::vector<int64_t> positions;
  for (int64_t i = 0; i < size; ++i) {
    check_repeats("repeat", counts[i]);
    positions.insert(positions.end(), counts[i], i);
  }
  return take(source, detail::positions_like(x, positions, {std::ssize(positions)}), {.axis = axis});
}

Tensor tile(const Tensor& x, const std::vector<int64_t>& repetitions) {
  const size_t rank = std::max(x.shape().size(), repetitions.size());
  const auto padded = [&](Shape sizes) {
    sizes.insert(sizes.begin(), rank - sizes.size(), 1);
    return sizes;
  };
  Shape shape = padded(x.shape());
  const Shape counts = padded(repetitions);
  Shape single;
  Shape spread;
  for (size_t axis = 0; axis < rank; ++axis) {
    check_repeats("tile", counts[axis]);
    single.insert(single.end(), {1, shape[axis]});
    spread.insert(spread.end(), {counts[axis], shape[axis]});
  }
  const Tensor copies = broadcast_to(reshape(x, single), spread);
  for (size_t axis = 0; axis < rank; ++axis) shape[axis] *= counts[axis];
  return reshape(copies, shape);
}

}  // namespace weft
