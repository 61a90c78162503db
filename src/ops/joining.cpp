// Joining tensors, and taking them apart.
#include <algorithm>

#include "core/check.hpp"
#include "ops/arguments.hpp"
#include "ops/memo.hpp"
#include "ops/view.hpp"
#include "tensor/apply.hpp"
#include "tensor/call.hpp"
#include "tensor/context.hpp"
#include "tensor/narrowing.hpp"
#include "weft/manipulation.hpp"

namespace weft {
namespace {

using ir::Expr;
using ir::Exprs;

/// Each element of a join looks at every part, so many parts are joined in a tree.
constexpr size_t most_parts = 8;

Tensor join(std::string_view function, std::span<const Tensor> parts, int64_t axis, DType dtype) {
  if (parts.size() == 1 && parts[0].dtype() == dtype) return parts[0];
  if (parts.size() > most_parts) {
    Tensors groups;
    for (size_t first = 0; first < parts.size(); first += most_parts) {
      groups.push_back(
          join(function, parts.subspan(first, std::min(most_parts, parts.size() - first)), axis, dtype));
    }
    return join(function, groups, axis, dtype);
  }
  detail::MemoKey key{axis, static_cast<int64_t>(dtype)};
  return detail::memoised(function, parts, key, [&](detail::InputNest& nest) {
    Shape shape = parts[0].shape();
    for (const Tensor& part : parts.subspan(1)) shape[axis] += part.shape()[axis];
    const Exprs indices = nest.loops(shape);
    Exprs subscripts = indices;
    Expr result = nest.integer(0, compute_type(dtype));
    int64_t start = 0;
    for (int part = 0; part < std::ssize(parts); ++part) {
      if (parts[part].size() == 0) continue;
      subscripts[axis] = indices[axis] - start;
      const Expr value = cast(nest.at(part, subscripts, {.padded = true}), compute_type(dtype));
      result = start == 0 ? value : select(indices[axis] < start, result, value);
      start += parts[part].shape()[axis];
    }
    return nest.store(indices, result, {dtype, shape});
  });
}

/// Shapes must agree, apart from on `free_axis` if there is one.
void check_parts(std::string_view function, const Tensors& parts, std::optional<int64_t> free_axis) {
  const Shape& first = parts[0].shape();
  for (size_t i = 1; i < parts.size(); ++i) {
    Shape shape = parts[i].shape();
    if (free_axis && shape.size() == first.size()) shape[*free_axis] = first[*free_axis];
    if (shape == first) continue;
    fail<ShapeError>("{}: the shapes must agree{}, but tensor 0 has {} and tensor {} has {}.", function,
                     free_axis ? fmt::format(" apart from axis {}", *free_axis) : "", shape_text(first), i,
                     shape_text(parts[i].shape()));
  }
}

void check_some(std::string_view function, const Tensors& parts) {
  if (parts.empty()) fail<ValueError>("{}: give at least one tensor.", function);
}

Tensors slices_along(const Tensor& x, int64_t axis) {
  Shape shape = x.shape();
  shape.erase(shape.begin() + axis);
  std::vector<detail::ViewAxis> axes = detail::same_axes(x.ndim() - 1);
  axes.insert(axes.begin() + axis, detail::ViewAxis{});
  Tensors slices;
  for (; axes[axis].start < x.shape()[axis]; ++axes[axis].start)
    slices.push_back(detail::view(x, shape, axes));
  return slices;
}

/// The parts between each bound and the next, which run from 0 to the axis's size.
Tensors parts_between(const Tensor& x, int64_t axis, const std::vector<int64_t>& bounds) {
  const auto cut = [axis, bounds](const Tensors& inputs) {
    Tensors parts;
    for (size_t i = 1; i < bounds.size(); ++i) {
      parts.push_back(detail::narrow(inputs[0], axis, bounds[i - 1], bounds[i] - bounds[i - 1]));
    }
    return parts;
  };
  if (!detail::is_transforming() || !is_floating(x.dtype()) || bounds.size() - 1 <= most_parts)
    return cut({x});
  // The derived gradient would add up one tensor of the whole size for each part.
  const auto vjp = [axis](const Tensors& /*inputs*/, const Tensors& /*outputs*/, const Tensors& cotangents,
                          const std::vector<bool>& /*wanted*/) {
    return Tensors{concat(cotangents, {.axis = axis})};
  };
  std::vector<int64_t> attributes = bounds;
  attributes.push_back(axis);
  return detail::call({"split", attributes, cut, {vjp}}, {x});
}

}  // namespace

Tensor concat(const Tensors& arrays, const ConcatOptions& options) {
  check_some("concat", arrays);
  if (!options.axis) {
    Tensors flat;
    for (const Tensor& x : arrays) flat.push_back(reshape(x, {x.size()}));
    return concat(flat);
  }
  const int64_t axis = detail::normalize_axis("concat", *options.axis, arrays[0].shape());
  check_parts("concat", arrays, axis);
  Tensors parts = arrays;
  detail::narrow_batch(parts);
  return join("concat", parts, axis, detail::common_type(parts));
}

Tensor stack(const Tensors& arrays, const AxisOptions& options) {
  check_some("stack", arrays);
  check_parts("stack", arrays, std::nullopt);
  const int64_t axis = detail::normalize_new_axis("stack", options.axis, arrays[0].shape());
  Tensors parts = arrays;
  detail::narrow_batch(parts);
  const DType dtype = detail::common_type(parts);
  for (Tensor& part : parts) part = expand_dims(part, {.axis = axis});
  return join("stack", parts, axis, dtype);
}

Tensors unstack(const Tensor& x, const AxisOptions& options) {
  const int64_t axis = detail::normalize_axis("unstack", options.axis, x.shape());
  if (!detail::is_transforming() || !is_floating(x.dtype()) || x.shape()[axis] <= int64_t{most_parts}) {
    return slices_along(x, axis);
  }
  // The derived gradient would add up one tensor of the whole size for each slice.
  const auto vjp = [axis](const Tensors& /*inputs*/, const Tensors& /*outputs*/, const Tensors& cotangents,
                          const std::vector<bool>& /*wanted*/) {
    return Tensors{stack(cotangents, {.axis = axis})};
  };
  return detail::call(
      {"unstack", {axis}, [axis](const Tensors& inputs) { return slices_along(inputs[0], axis); }, {vjp}},
      {x});
}

Tensors split(const Tensor& x, int64_t sections, const AxisOptions& options) {
  const int64_t axis = detail::normalize_axis("split", options.axis, x.shape());
  const int64_t size = x.shape()[axis];
  if (sections < 1 || size % sections != 0) {
    fail<ShapeError>(
        "split: axis {} of the shape {} cannot be cut into {} equal parts. Give a number of parts that "
        "divides {}, or a list of the positions to cut at.",
        axis, shape_text(x.shape()), sections, size);
  }
  std::vector<int64_t> bounds(static_cast<size_t>(sections) + 1);
  for (int64_t i = 0; i <= sections; ++i) bounds[i] = i * (size / sections);
  return parts_between(x, axis, bounds);
}

Tensors split(const Tensor& x, const std::vector<int64_t>& indices, const AxisOptions& options) {
  const int64_t axis = detail::normalize_axis("split", options.axis, x.shape());
  const int64_t size = x.shape()[axis];
  std::vector<int64_t> bounds{0};
  for (const int64_t index : indices) {
    bounds.push_back(std::clamp<int64_t>(index < 0 ? index + size : index, 0, size));
  }
  bounds.push_back(size);
  if (!std::ranges::is_sorted(bounds)) {
    fail<ValueError>("split: give the positions to cut at in ascending order, not {}. They are not sizes.",
                     shape_text(indices));
  }
  return parts_between(x, axis, bounds);
}

Tensors split(const Tensor& x, std::initializer_list<int64_t> indices, const AxisOptions& options) {
  return split(x, std::vector<int64_t>(indices), options);
}

}  // namespace weft
