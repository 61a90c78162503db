// Operators that make tensors from their sizes, or rearrange elements.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "onnx/operators/step.hpp"
#include "ops/arguments.hpp"

namespace weft::onnx {
namespace {

using Widths = std::vector<std::pair<int64_t, int64_t>>;

Tensor shape_of(const Step& s) {
  const Shape& shape = s[0].shape();
  const int64_t rank = s[0].ndim();
  const auto bound = [&](int64_t given) {
    return std::clamp<int64_t>(given < 0 ? given + rank : given, 0, rank);
  };
  const int64_t start = bound(s.integer("start", 0)), end = std::max(start, bound(s.integer("end", rank)));
  return table({shape.begin() + start, shape.begin() + end}, {end - start});
}

Shape shape_at(const Step& s, size_t input) {
  require(s[input].size() <= most_axes, "its shape has over 32 axes, which is the limit.");
  return s.integers_at(input);
}

Tensor constant_of_shape(const Step& s) {
  const Tensor value = s.has("value") ? s.attribute<Tensor>("value") : table({0.0}, {}, float32);
  const CreationOptions options{s.translated(value.dtype())};
  return is_floating(value.dtype()) ? full(shape_at(s, 0), value.item<double>(), options)
                                    : full(shape_at(s, 0), value.item<int64_t>(), options);
}

Tensor range(const Step& s) {
  const DType dtype = s[0].dtype();
  if (!is_floating(dtype)) return astype(arange(s.integer_at(0), s.integer_at(1), s.integer_at(2)), dtype);
  const double start = s.reals_at(0).at(0), step = s.reals_at(2).at(0);
  double count = (s.reals_at(1).at(0) - start) / step;
  if (dtype != float64) count = static_cast<float>(count);
  require(count < 1e18, "it has no end.");
  const Tensor steps = arange(static_cast<int64_t>(std::max(std::ceil(count), 0.0)), {compute_type(dtype)});
  return astype(steps * step + start, dtype);
}

Tensor reshaped(const Step& s) {
  Shape shape = shape_at(s, 1);
  for (size_t axis = 0; axis < shape.size() && !s.flag("allowzero"); ++axis) {
    if (shape[axis] == 0) shape[axis] = s[0].shape()[axis_among(static_cast<int64_t>(axis), s[0].ndim())];
  }
  return reshape(s[0], shape);
}

Tensor flattened(const Step& s) {
  const int64_t axis = s.integer("axis", 1) == s[0].ndim() ? s[0].ndim() : s.axis(1);
  const std::span sizes(s[0].shape());
  return reshape(s[0], {element_count(sizes.first(axis)), element_count(sizes.subspan(axis))});
}

Tensor unsqueezed(const Step& s) {
  Ints axes = s.integers("axes", 1);
  Shape shape = s[0].shape();
  require(s[0].ndim() + std::ssize(axes) <= most_axes, "it gives over 32 axes, which is the limit.");
  axes = axes_among(axes, s[0].ndim() + std::ssize(axes));
  std::ranges::sort(axes);
  for (const int64_t axis : axes) shape.insert(shape.begin() + axis, 1);
  return reshape(s[0], shape);
}

Tensor transposed(const Step& s) {
  Ints reversed = counting(0, s[0].ndim());
  std::ranges::reverse(reversed);
  return permute_dims(s[0], s.integers("perm", reversed));
}

Tensor sliced(const Step& s) {
  const Ints starts = s.integers("starts", 1), ends = s.integers("ends", 2);
  const bool has_axes = s.has("axes") || s.has(3);
  const Ints axes =
      axes_among(has_axes ? s.integers("axes", 3) : counting(0, std::ssize(starts)), s[0].ndim());
  const Ints steps = s.has(4) ? s.integers_at(4) : Ints(starts.size(), 1);
  std::vector<Index> indices(s[0].ndim(), all);
  for (size_t i = 0; i < axes.size(); ++i) {
    // Backward, a start before the first element still takes that one.
    const int64_t size = s[0].shape()[axes[i]];
    indices[axes[i]] = slice(std::max(starts.at(i), -size), ends.at(i), steps.at(i));
  }
  return subscript(s[0], indices);
}

Tensors parted(const Step& s) {
  const int64_t axis = s.axis(0), size = s[0].shape()[axis], parts = std::ssize(s.node.outputs);
  Ints lengths = s.integers("split", 1), bounds;
  require(parts > 0 && (lengths.empty() || std::ssize(lengths) == parts),
          "it needs a length for each output.");
  int64_t end = 0;
  for (int64_t part = 0; part < parts; ++part) {
    const int64_t length = lengths.empty() ? std::min(ceil_div(size, parts), size - end) : lengths[part];
    require(length >= 0 && length <= size - end, "its parts are longer than the axis.");
    bounds.push_back(end += length);
  }
  require(end == size, "its parts are shorter than the axis.");
  bounds.pop_back();
  return split(s[0], bounds, {axis});
}

/// A negative width cuts.
Tensor with_margins(Tensor x, Widths widths, const PadOptions& options = {}) {
  for (int64_t axis = 0; axis < x.ndim(); ++axis) {
    auto& [before, after] = widths[axis];
    const int64_t size = x.shape()[axis];
    require(before >= -size && after >= -size, "it cuts off more than there is.");
    x = cut(x, axis, -std::min<int64_t>(before, 0), size + std::min<int64_t>(after, 0));
    widths[axis] = {std::max<int64_t>(before, 0), std::max<int64_t>(after, 0)};
  }
  return widths == Widths(x.ndim()) ? x : pad(x, widths, options);
}

Tensor padded(const Step& s) {
  const Tensor& x = s[0];
  const Ints amounts = s.integers("pads", 1);
  const Ints axes = axes_among(s.has(3) ? s.integers_at(3) : counting(0, x.ndim()), x.ndim());
  require(amounts.size() == 2 * axes.size(), "it needs two amounts for each axis.");
  Widths widths(x.ndim());
  for (size_t i = 0; i < axes.size(); ++i) widths[axes[i]] = {amounts[i], amounts[axes.size() + i]};
  const std::string mode = s.choice("mode", {"constant", "reflect", "edge", "wrap"});
  if (mode != "constant") return with_margins(x, widths, {mode});
  const Operand fill = s.has(2) && s[2].size() > 0 ? s.operand(2, 0)
                       : s.has("value")            ? s.real("value", 0)
                                                   : Operand(0);
  if (fill.is_scalar()) return with_margins(x, widths, {mode, fill.scalar()});
  return where(with_margins(ones_like(x, {bool_}), widths), with_margins(x, widths),
               reshape(fill.tensor(), {}));
}

Tensor centred(const Step& s) {
  const Ints sizes = shape_at(s, 1),
             axes = axes_among(s.integers("axes", counting(0, s[0].ndim())), s[0].ndim());
  Widths widths(s[0].ndim());
  for (size_t i = 0; i < axes.size(); ++i) {
    require(sizes.at(i) >= 0, "a size is negative.");
    const int64_t growth = sizes[i] - s[0].shape()[axes[i]];
    widths[axes[i]] = {growth / 2, growth - growth / 2};
  }
  return with_margins(s[0], widths);
}

Tensor depth_to_space(const Step& s) {
  const Shape& x = s.ranked(0, 4, 4).shape();
  const int64_t b = s.count("blocksize"), channels = x[1] / (b * b);
  const Tensor blocks =
      s.choice("mode", {"DCR", "CRD"}) == "DCR"
          ? permute_dims(reshape(s[0], {x[0], b, b, channels, x[2], x[3]}), {0, 3, 4, 1, 5, 2})
          : permute_dims(reshape(s[0], {x[0], channels, b, b, x[2], x[3]}), {0, 1, 4, 2, 5, 3});
  return reshape(blocks, {x[0], channels, x[2] * b, x[3] * b});
}

Tensor space_to_depth(const Step& s) {
  const Shape& x = s.ranked(0, 4, 4).shape();
  const int64_t b = s.count("blocksize");
  const Tensor blocks = reshape(s[0], {x[0], x[1], x[2] / b, b, x[3] / b, b});
  const Ints order =
      s.choice("mode", {"DCR", "CRD"}) == "DCR" ? Ints{0, 3, 5, 1, 2, 4} : Ints{0, 1, 3, 5, 2, 4};
  return reshape(permute_dims(blocks, order), {x[0], element_count(Ints{x[1], b, b}), x[2] / b, x[3] / b});
}

Tensor tiled(const Step& s) {
  require(s.size() == 2 && s[1].size() == s[0].ndim(), "it needs a count for each axis.");
  return tile(s[0], s.integers_at(1));
}

Tensor triangle(const Step& s) {
  const Shape& shape = s.ranked(0, 2).shape();
  const Tensor diagonal = arange(shape.back()) - arange(shape.end()[-2])(all, newaxis);
  const Operand k = s.has(1) ? Operand(reshape(s[1], {})) : 0;
  return where(s.flag("upper", true) ? diagonal >= k : diagonal <= k, s[0], zeros({}, {s[0].dtype()}));
}

Tensor identity_like(const Step& s) {
  const Shape& shape = s.ranked(0, 2, 2).shape();
  return eye(shape[0], {shape[1], s.integer("k", 0), s.dtype("dtype", s[0].dtype())});
}

/// first - second * cos(angle) + third * cos(2 * angle).
Tensor cosine_window(const Step& s, double first, double second, double third = 0) {
  const int64_t size = s.integer_at(0);
  const double period = static_cast<double>(size) - (s.flag("periodic", true) ? 0 : 1);
  const DType dtype = s.dtype("output_datatype", float32);
  const Tensor angle = arange(size, {dtype == float64 ? float64 : float32}) * (2 * std::numbers::pi / period);
  return astype(first - second * cos(angle) + third * cos(2 * angle), dtype);
}

Tensor hamming_window(const Step& s) {
  const double alpha = s.opset < 29 ? 25.0 / 46 : 0.54;
  return cosine_window(s, s.real("alpha", alpha), s.real("beta", 1 - alpha));
}

}  // namespace

Operators shape_operators() {
  using S = const Step&;
  return {
      {"BlackmanWindow", "periodic output_datatype", [](S s) { return cosine_window(s, 0.42, 0.5, 0.08); },
       "0"},
      {"CenterCropPad", "axes", centred, "1"},
      {"Concat", "axis", [](S s) { return concat(s.all_inputs(), {s.integer("axis")}); }},
      {"ConstantOfShape", "value", constant_of_shape, "0"},
      {"DepthToSpace", "blocksize mode", depth_to_space},
      {"Expand", "",
       [](S s) {
         return broadcast_to(s[0], detail::broadcast_shapes("Expand", s[0].shape(), shape_at(s, 1)));
       },
       "1"},
      {"EyeLike", "dtype k", identity_like},
      {"Flatten", "axis", flattened},
      {"HammingWindow", "periodic output_datatype alpha beta", hamming_window, "0"},
      {"HannWindow", "periodic output_datatype", [](S s) { return cosine_window(s, 0.5, 0.5); }, "0"},
      {"Pad", "mode pads value", padded, "123"},
      {"Range", "stash_type", range, "012"},
      {"Reshape", "allowzero", reshaped, "1"},
      {"Shape", "start end", shape_of},
      {"Size", "", [](S s) { return table({s[0].size()}, {}); }},
      {"Slice", "starts ends axes", sliced, "1234"},
      {"SpaceToDepth", "blocksize mode", space_to_depth},
      {"Split", "axis split num_outputs", parted, "1"},
      {"Squeeze", "axes",
       [](S s) { return squeeze(s[0], s.has("axes") || s.has(1) ? Axes(s.integers("axes", 1)) : Axes()); },
       "1"},
      {"Tile", "", tiled, "1"},
      {"Transpose", "perm", transposed},
      {"Trilu", "upper", triangle},
      {"Unsqueeze", "axes", unsqueezed, "1"},
  };
}

}  // namespace weft::onnx
