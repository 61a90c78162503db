// Resizing, and sampling at given places.
#include <algorithm>
#include <cmath>

#include "onnx/operators/step.hpp"

namespace weft::onnx {
namespace {

// The tables of an axis are made on the host.
constexpr double most_taps = 1 << 26;

/// How one axis is resized.
struct Stretch {
  int64_t size = 0, count = 0;
  double scale = 1, start = 0, end = 1;  // the last two bound the region that is cropped

  bool changes_nothing() const { return scale == 1 && count == size && start == 0 && end == 1; }
  /// Where a result lies in the input.
  double source(std::string_view rule, int64_t result) const {
    const auto i = static_cast<double>(result), last = static_cast<double>(size - 1);
    const double length = scale * static_cast<double>(size), middle = (i + 0.5) / scale - 0.5;
    if (rule == "asymmetric") return i / scale;
    if (rule == "align_corners") return count == 1 ? 0 : i * last / static_cast<double>(count - 1);
    if (rule == "tf_half_pixel_for_nn") return middle + 0.5;
    if (rule == "pytorch_half_pixel") return length == 1 ? 0 : middle;
    if (rule == "half_pixel_symmetric")
      return middle + (last + 1) / 2 * (1 - static_cast<double>(count) / length);
    if (rule == "half_pixel") return middle;
    return (length == 1 ? (start + end) / 2 : start + i * (end - start) / (length - 1)) * last;
  }
};

std::vector<Stretch> stretches_of(const Step& s) {
  const Shape& shape = s[0].shape();
  const Ints axes = axes_among(s.integers("axes", counting(0, s[0].ndim())), s[0].ndim());
  const size_t place = s.opset < 11 ? 1 : 2;
  const Ints sizes = s.has(3) ? s.integers_at(3) : Ints();
  Reals scales = s.has(place) ? s.reals_at(place) : s.attribute<Reals>("scales", Reals());
  require(scales.size() + sizes.size() == axes.size() && (scales.empty() || sizes.empty()),
          "it needs either a scale or a size for each axis.");
  for (size_t i = 0; i < sizes.size(); ++i)
    scales.push_back(static_cast<double>(sizes[i]) / static_cast<double>(shape[axes[i]]));
  const std::string policy = s.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  if (!sizes.empty() && policy != "stretch")
    scales.assign(axes.size(), policy == "not_larger" ? std::ranges::min(scales) : std::ranges::max(scales));
  const bool crops = s.attribute<std::string>("coordinate_transformation_mode", "") == "tf_crop_and_resize";
  const Reals region = crops && s.has(1) ? s.reals_at(1) : Reals();
  std::vector<Stretch> all;
  for (const int64_t size : shape) all.push_back({size, size});
  for (size_t i = 0; i < axes.size(); ++i) {
    Stretch& each = all[axes[i]];
    const double length = scales[i] * static_cast<double>(each.size);
    require(scales[i] > 0 && length < most_taps,
            "a scale is not positive, or gives over 2^26 elements on an axis.");
    each.scale = scales[i];
    // Scales are float32, and so is their product in other runtimes.
    each.count = static_cast<int64_t>(sizes.empty() ? static_cast<float>(length) : length + 0.5);
    if (region.empty()) continue;
    each.start = region.at(i);
    each.end = region.at(axes.size() + i);
    require(std::abs(each.start) + std::abs(each.end) < 1e6, "its region lies far outside the input.");
  }
  return all;
}

double cubic_weight(double d, double a) {
  return d < 1 ? ((a + 2) * d - a - 3) * d * d + 1 : d < 2 ? a * (((d - 5) * d + 8) * d - 4) : 0;
}

struct Resizer {
  explicit Resizer(const Step& step)
      : s(step),
        mode(s.choice("mode", {"nearest", "linear", "cubic"})),
        rule(s.opset < 11 ? "asymmetric"
                          : s.choice("coordinate_transformation_mode",
                                     {"half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel",
                                      "half_pixel_symmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"})),
        rounding(s.opset < 11 ? "floor"
                              : s.choice("nearest_mode",
                                         {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"})) {}

  double nearest(double place) const {
    if (rounding == "floor" || rounding == "ceil")
      return rounding == "ceil" ? std::ceil(place) : std::floor(place);
    return rounding == "round_prefer_ceil" ? std::floor(place + 0.5) : std::ceil(place - 0.5);
  }

  /// Each result is a weighted sum of a few neighbours.
  Tensor along_axis(const Tensor& x, int64_t axis, const Stretch& stretch) const {
    const double squeeze = s.flag("antialias") ? std::min(stretch.scale, 1.0) : 1;
    const double radius = mode == "nearest" ? 0.5 : std::ceil((mode == "cubic" ? 2 : 1) / squeeze);
    require(2 * radius * static_cast<double>(stretch.count + 1) < most_taps, "it needs over 2^26 weights.");
    const auto taps = static_cast<int64_t>(2 * radius);
    const auto last = static_cast<double>(stretch.size - 1), a = s.real("cubic_coeff_a", -0.75);
    const bool excludes = s.flag("exclude_outside");
    Ints places;
    Reals weights, is_outside;
    for (int64_t i = 0; i < stretch.count; ++i) {
      const double source = stretch.source(rule, i);
      is_outside.push_back(source < 0 || source > last ? 1 : 0);
      double total = 0;
      for (int64_t tap = 0; tap < taps; ++tap) {
        const double place =
            taps == 1 ? nearest(source) : std::floor(source) + 1 - radius + static_cast<double>(tap);
        const double distance = std::abs(place - source) * squeeze;
        const double weight = mode == "cubic" ? cubic_weight(distance, a) : std::max(1 - distance, 0.0);
        places.push_back(static_cast<int64_t>(std::clamp(place, 0.0, last)));
        total += weights.emplace_back(excludes && (place < 0 || place > last) ? 0 : weight);
      }
      for (double& weight : std::span(weights).last(taps)) weight /= total == 0 ? 1 : total;
    }
    Tensor result =
        take(x, table(places, taps == 1 ? Shape{stretch.count} : Shape{stretch.count, taps}), {axis});
    if (taps > 1) {
      Shape shape(x.ndim() + 1 - axis, 1);
      shape[0] = stretch.count;
      shape[1] = taps;
      result = sum(result * table(weights, shape, x.dtype()), {axis + 1});
    }
    if (rule != "tf_crop_and_resize") return result;
    const Tensor fill = astype(asarray(s.real("extrapolation_value", 0)), x.dtype());
    return where(along(table(is_outside, {stretch.count}, bool_), axis, x.ndim()), fill, result);
  }

  /// weft's own layer, where that computes the same. Undefined otherwise.
  Tensor as_layer(const std::vector<Stretch>& all) const {
    const Tensor& x = s[0];
    if (x.ndim() < 3 || x.ndim() > 5 || !is_floating(x.dtype()) || s.flag("antialias") || x.size() == 0)
      return {};
    nn::functional::InterpolateOptions options{.align_corners = rule == "align_corners"};
    bool is_same = all[0].changes_nothing() && all[1].changes_nothing();
    for (const Stretch& each : std::span(all).subspan(2)) {
      options.size.values.push_back(each.count);
      is_same &=
          each.count > 1 &&
          std::abs(each.scale * static_cast<double>(each.size) / static_cast<double>(each.count) - 1) < 1e-12;
      if (mode == "nearest") is_same &= each.count % each.size == 0;
    }
    if (mode == "linear") options.mode = std::array{"linear", "bilinear", "trilinear"}[x.ndim() - 3];
    is_same &= mode == "nearest" ? rule == "asymmetric" && rounding == "floor"
                                 : mode == "linear" && (options.align_corners || rule == "half_pixel" ||
                                                        rule == "pytorch_half_pixel");
    return is_same ? interpolate(x, options) : Tensor();
  }

  const Step& s;
  std::string mode, rule, rounding;
};

Tensor resized(const Step& s) {
  const Resizer resizer(s);
  const std::vector<Stretch> all = stretches_of(s);
  if (Tensor result = resizer.as_layer(all); result.defined()) return result;
  const DType dtype = s[0].dtype();
  const bool rounds = !is_floating(dtype) && resizer.mode != "nearest";
  Tensor x = rounds ? astype(s[0], float64) : wide(s[0]);
  for (int64_t axis = 0; axis < x.ndim(); ++axis) {
    if (!all[axis].changes_nothing() && all[axis].size > 0) x = resizer.along_axis(x, axis, all[axis]);
  }
  return astype(rounds ? clip(round(x), iinfo(dtype).min, iinfo(dtype).max) : x, dtype);
}

/// The neighbours of each sampled place along one axis, with their weights.
std::vector<std::pair<Tensor, Tensor>> neighbours_of(const Step& s, const Tensor& coordinate, int64_t size) {
  const std::string mode = s.choice("mode", {"linear", "nearest", "cubic", "bilinear", "bicubic"});
  const std::string padding = s.choice("padding_mode", {"zeros", "border", "reflection"});
  const double margin = s.flag("align_corners") ? 0 : 0.5,
               extent = static_cast<double>(size - 1) + 2 * margin;
  const auto folded_in = [&](const Tensor& x) {
    if (padding != "reflection" || size == 1) return clip(x, 0, size - 1);
    return clip(extent - abs((x + margin) % (2 * extent) - extent) - margin, 0, size - 1);
  };
  Tensor source = (coordinate + 1) * (extent / 2) - margin;
  const bool is_cubic = mode.ends_with("cubic");
  if (padding != "zeros" && !is_cubic) source = folded_in(source);
  std::vector<std::pair<Tensor, Tensor>> found;
  for (int tap = is_cubic ? -1 : 0; tap < (is_cubic ? 3 : mode == "nearest" ? 1 : 2); ++tap) {
    const Tensor place = mode == "nearest" ? round(source) : floor(source) + tap, d = abs(place - source);
    const Tensor weight =
        is_cubic            ? where(d < 1, (1.25 * d - 2.25) * d * d + 1, -0.75 * (((d - 5) * d + 8) * d - 4))
        : mode == "nearest" ? ones_like(d)
                            : 1 - d;
    found.emplace_back(astype(folded_in(place), int64),
                       padding == "zeros" ? where((place >= 0) & (place < size), weight, 0) : weight);
  }
  return found;
}

Tensor sampled(const Step& s) {
  const int64_t rank = s.ranked(0, 3, 5).ndim() - 2;
  const Tensor x = moveaxis(wide(s[0]), 1, -1), grid = wide(s.ranked(1, rank + 2, rank + 2));
  // The corners that are left to visit: their subscripts so far, and their weights.
  std::vector<std::pair<std::vector<Index>, Tensor>> corners{
      {{along(arange(x.shape()[0]), 0, rank + 1)}, ones({}, {grid.dtype()})}};
  for (int64_t axis = 0; axis < rank; ++axis) {
    const auto earlier = std::exchange(corners, {});
    for (const auto& [place, weight] :
         neighbours_of(s, grid(ellipsis, rank - 1 - axis), x.shape()[1 + axis])) {
      for (const auto& [indices, so_far] : earlier)
        corners.emplace_back(indices, so_far * weight).first.emplace_back(place);
    }
  }
  Tensor total = zeros({}, {x.dtype()});
  for (const auto& [indices, weight] : corners)
    total = total + subscript(x, indices) * expand_dims(weight, {-1});
  return astype(moveaxis(total, -1, 1), s[0].dtype());
}

Tensor affine_grid(const Step& s) {
  const Ints shape = s.integers_at(1);
  require(shape.size() == 4 || shape.size() == 5, "its size must have 4 or 5 entries.");
  const int64_t rank = std::ssize(shape) - 2;
  const Tensor theta = wide(s.ranked(0, 3, 3));
  Shape lead(rank + 1, 1);
  lead[0] = theta.shape()[0];
  lead.push_back(rank);
  Tensor grid = reshape(theta(all, all, rank), lead);
  for (int64_t axis = 0; axis < rank; ++axis) {
    const double end = s.flag("align_corners") ? 1 : 1 - 1 / static_cast<double>(shape[2 + axis]);
    const Tensor places = along(linspace(-end, end, shape[2 + axis], {theta.dtype()}), 1 + axis, rank + 2);
    grid = grid + places * reshape(theta(all, all, rank - 1 - axis), lead);
  }
  return astype(grid, s[0].dtype());
}

}  // namespace

Operators resampling_operators() {
  return {
      {"AffineGrid", "align_corners", affine_grid, "1"},
      {"GridSample", "align_corners mode padding_mode", sampled},
      {"Resize",
       "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside extrapolation_value "
       "keep_aspect_ratio_policy mode nearest_mode",
       resized, "123"},
      {"Upsample", "mode scales", resized, "1"},
  };
}

}  // namespace weft::onnx
