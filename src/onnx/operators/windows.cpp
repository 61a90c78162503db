// Convolution and pooling.
#include <algorithm>

#include "onnx/operators/step.hpp"
#include "ops/elementwise.hpp"

namespace weft::onnx {
namespace {

namespace F = nn::functional;
using Margins = std::vector<std::pair<int64_t, int64_t>>;

/// A node's attributes, with an entry for each spatial axis.
struct Geometry {
  Geometry(const Step& s, Ints kernel) : rank(s.ranked(0, 3, 5).ndim() - 2), taps(std::move(kernel)) {
    const auto list = [&](const char* name, Ints values, int64_t length, int64_t least) {
      const auto is_sound = [&](int64_t value) { return value >= least && value < 1 << 24; };
      if (std::ssize(values) == length && std::ranges::all_of(values, is_sound)) return values;
      fail<ValueError>("{} must be {} numbers from {} to 2^24, but it is {}.", name, length, least,
                       shape_text(values));
    };
    list("the kernel's shape", taps, rank, 1);
    sizes.assign(s[0].shape().begin() + 2, s[0].shape().end());
    strides = list("strides", s.integers("strides", Ints(rank, 1)), rank, 1);
    dilations = list("dilations", s.integers("dilations", Ints(rank, 1)), rank, 1);
    extra = list("output_padding", s.integers("output_padding", Ints(rank, 0)), rank, 0);
    const Ints pads = list("pads", s.integers("pads", Ints(2 * rank, 0)), 2 * rank, 0);
    before.assign(pads.begin(), pads.begin() + rank);
    after.assign(pads.begin() + rank, pads.end());
    rule = s.has("auto_pad") && s.attribute<std::string>("auto_pad").empty()
               ? "NOTSET"
               : s.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"});
  }

  int64_t span(int64_t axis) const { return (taps[axis] - 1) * dilations[axis] + 1; }
  bool keeps_size() const { return rule.starts_with("SAME"); }
  void share(int64_t axis, int64_t total) {
    before[axis] = rule == "SAME_UPPER" ? total / 2 : total - total / 2;
    after[axis] = total - before[axis];
  }
  Geometry& with_automatic_padding() {
    for (int64_t i = 0; i < rank && keeps_size(); ++i)
      share(i, std::max<int64_t>((ceil_div(sizes[i], strides[i]) - 1) * strides[i] + span(i) - sizes[i], 0));
    return *this;
  }
  Margins margins() const {
    Margins widths(2);
    for (int64_t axis = 0; axis < rank; ++axis) widths.emplace_back(before[axis], after[axis]);
    return widths;
  }

  int64_t rank;
  Ints taps, sizes, strides, dilations, extra, before, after;
  std::string rule;
};

Ints kernel_of(const Tensor& weight) { return {weight.shape().begin() + 2, weight.shape().end()}; }

Tensor convolved(const Step& s, Tensor x, const Tensor& weight, const Tensor& bias) {
  Geometry g = Geometry(s, kernel_of(weight)).with_automatic_padding();
  if (g.before != g.after) {
    x = pad(x, g.margins());
    g.before.assign(g.rank, 0);
  }
  const auto function = std::array{F::conv1d, F::conv2d, F::conv3d}[g.rank - 1];
  return function(x, weight, {bias, g.strides, nn::Sizes(g.before), g.dilations, s.count("group", 1)});
}

/// Sums of products of bytes are exact in float64.
Tensor convolved_integers(const Step& s) {
  const auto centred = [&](size_t input, size_t zero) {
    const Tensor x = astype(s.ranked(input, 3), float64);
    return s.has(zero) ? x - along(s[zero], 0, x.ndim()) : x;
  };
  return astype(convolved(s, centred(0, 2), centred(1, 3), {}), int32);
}

Tensor convolved_backward(const Step& s) {
  Geometry g(s, kernel_of(s.ranked(1, 3)));
  const Ints wanted = s.integers("output_shape");
  require(wanted.empty() || std::ssize(wanted) >= g.rank, "output_shape has too few sizes.");
  Ints whole;
  for (int64_t i = 0; i < g.rank; ++i) {
    whole.push_back((g.sizes[i] - 1) * g.strides[i] + g.span(i) + g.extra[i]);
    if (wanted.empty() && !g.keeps_size()) continue;
    const int64_t size = wanted.empty() ? g.sizes[i] * g.strides[i] : wanted.end()[i - g.rank];
    require(size > 0 && size < INT32_MAX, "output_shape has an impossible size.");
    g.share(i, std::max<int64_t>(whole[i] - size, 0));
    g.after[i] = whole[i] - g.before[i] - size;
  }
  const auto function = std::array{F::conv_transpose1d, F::conv_transpose2d, F::conv_transpose3d}[g.rank - 1];
  const int64_t groups = s.count("group", 1);
  if (g.before == g.after)
    return function(s[0], s[1], {s.optional(2), g.strides, g.before, g.extra, groups, g.dilations});
  Tensor result = function(s[0], s[1], {{}, g.strides, 0, 0, groups, g.dilations});
  Margins widths(2);
  for (int64_t i = 0; i < g.rank; ++i) widths.emplace_back(0, std::max<int64_t>(g.extra[i] - g.after[i], 0));
  result = pad(result, widths);
  for (int64_t i = 0; i < g.rank; ++i) result = cut(result, 2 + i, g.before[i], whole[i] - g.after[i]);
  return s.has(2) ? result + along(s[2], 1, result.ndim()) : result;
}

Tensors convolved_causally(const Step& s) {
  const Shape& x = s.ranked(0, 3, 3).shape();
  const int64_t dilation = s.count("dilation", 1), history = (s.ranked(1, 3, 3).shape()[2] - 1) * dilation;
  const Tensor whole = s.has(3) ? concat({s[3], s[0]}, {2}) : pad(s[0], {{0, 0}, {0, 0}, {history, 0}});
  Tensor y = x[2] == 0 ? s[0]
                       : F::conv1d(wide(whole), wide(s[1]),
                                   {s.has(2) ? wide(s[2]) : Tensor(), 1, 0, dilation, x[1]});
  if (s.choice("activation", {"none", "silu", "swish"}) != "none") y = F::silu(y);
  return {astype(y, s[0].dtype()), cut(whole, 2, x[2], {})};
}

/// Any pooling, as a reduction over a last axis of taps.
struct Taps : Geometry {
  explicit Taps(const Step& s) : Geometry(s, s.integers("kernel_shape")), rounds_up(s.flag("ceil_mode")) {
    with_automatic_padding();
    for (int64_t i = 0; i < rank; ++i) {
      const int64_t room = sizes[i] + before[i] + after[i] - span(i) + (rounds_up ? strides[i] - 1 : 0);
      require(room >= 0, "its window is larger than the input.");
      counts.push_back(room / strides[i] + 1);
      // A window that was added by rounding up must start before the padding does.
      if (rounds_up && (counts[i] - 1) * strides[i] >= sizes[i] + before[i]) --counts[i];
    }
  }

  /// Whether weft's own layer can do it.
  bool is_usual(const Tensor& x) const {
    const auto is_narrow = [](int64_t padding, int64_t size) { return padding <= size / 2; };
    return is_floating(x.dtype()) && before == after && std::ranges::equal(before, taps, is_narrow);
  }

  /// From (N, C, sizes...) to (N, C, counts..., taps). `margin` fills the padding, and `beyond` what follows
  /// it.
  Tensor of(Tensor x, Scalar margin, Scalar beyond) const {
    Margins rest(2);
    for (int64_t i = 0; i < rank; ++i) rest.emplace_back(0, strides[i] - 1);
    x = pad(pad(x, margins(), {"constant", margin}), rest, {"constant", beyond});
    Shape shape{x.shape()[0], x.shape()[1]};
    for (int64_t i = 0; i < rank; ++i) {
      const Tensor places = arange(counts[i])(all, newaxis) * strides[i] + arange(taps[i]) * dilations[i];
      x = moveaxis(take(x, places, {2 + i}), 3 + i, -1);
      shape.push_back(counts[i]);
    }
    shape.push_back(element_count(taps));
    return reshape(x, shape);
  }

  bool rounds_up;
  Ints counts;
};

Tensors pooled_maximum(const Step& s) {
  const Taps t(s);
  const Tensor& x = s[0];
  if (t.is_usual(x) && !s.wants(1)) {
    const auto function = std::array{F::max_pool1d, F::max_pool2d, F::max_pool3d}[t.rank - 1];
    return {function(x, t.taps, {t.strides, t.before, t.dilations, t.rounds_up})};
  }
  const Scalar least = is_floating(x.dtype()) ? Scalar(-detail::infinity) : Scalar(iinfo(x.dtype()).min);
  const Tensor taps = t.of(x, least, least);
  if (!s.wants(1)) return {max(taps, {-1})};
  Ints order = counting(0, x.ndim());
  if (s.flag("storage_order")) std::reverse(order.begin() + 2, order.end());
  const Tensor numbers = permute_dims(reshape(arange(x.size()), permute_dims(x, order).shape()), order);
  const Tensor places = t.of(numbers, -1, -1), peaks = max(taps, {-1, true});
  const Tensor winners =
      argmax(astype(((taps == peaks) | (taps != taps)) & (places >= 0), int32), {-1, true});
  return {squeeze(peaks, -1), squeeze(take_along_axis(places, winners), -1)};
}

Tensor pooled_mean(const Step& s) {
  const Taps t(s);
  const bool counts_padding = s.flag("count_include_pad");
  if (t.is_usual(s[0]) && t.dilations == Ints(t.rank, 1)) {
    const auto function = std::array{F::avg_pool1d, F::avg_pool2d, F::avg_pool3d}[t.rank - 1];
    return function(s[0], t.taps, {t.strides, t.before, t.rounds_up, counts_padding});
  }
  for (int64_t i = 0; i < t.rank && counts_padding; ++i) {
    const bool sticks_out =
        (t.counts[i] - 1) * t.strides[i] + t.span(i) > t.sizes[i] + t.before[i] + t.after[i];
    require(t.dilations[i] == 1 || !sticks_out,
            "runtimes disagree on what a dilated window past the padding divides by.");
  }
  const Tensor one = ones_like(s[0](slice(0, 1), slice(0, 1)));
  return sum(t.of(s[0], 0, 0), {-1}) / sum(t.of(one, counts_padding ? 1 : 0, 0), {-1});
}

Tensor p_norm(const Step& s, const Tensor& x, const SumOptions& over) {
  const auto p = static_cast<double>(s.count("p", 2));
  return astype(pow(sum(pow(abs(wide(x)), p), over), 1 / p), x.dtype());
}

Tensor unpooled(const Step& s) {
  const Geometry g(s, s.integers("kernel_shape"));
  Shape shape = s[0].shape();
  for (int64_t i = 0; i < g.rank; ++i)
    shape[2 + i] = (g.sizes[i] - 1) * g.strides[i] + g.taps[i] - g.before[i] - g.after[i];
  require(!s.has(2) || s.integers_at(2) == shape, "runtimes disagree on what another output_shape means.");
  const Tensor flat = zeros({element_count(shape)}, {s[0].dtype()});
  return reshape(flat.at(s[1]).set(s[0]), shape);
}

Ints spatial_axes(const Step& s) { return counting(2, s.ranked(0, 2).ndim()); }

}  // namespace

Operators window_operators() {
  using S = const Step&;
  return {
      {"AveragePool", "auto_pad ceil_mode count_include_pad dilations kernel_shape pads strides",
       pooled_mean},
      {"CausalConvWithState", "activation dilation", convolved_causally},
      {"Conv", "auto_pad dilations group kernel_shape pads strides",
       [](S s) { return convolved(s, s[0], s.ranked(1, 3), s.optional(2)); }},
      {"ConvInteger", "auto_pad dilations group kernel_shape pads strides", convolved_integers},
      {"ConvTranspose", "auto_pad dilations group kernel_shape output_padding output_shape pads strides",
       convolved_backward},
      {"GlobalAveragePool", "", [](S s) { return mean(s[0], {spatial_axes(s), true}); }},
      {"GlobalLpPool", "p", [](S s) { return p_norm(s, s[0], {.axis = spatial_axes(s), .keepdims = true}); }},
      {"GlobalMaxPool", "", [](S s) { return max(s[0], {spatial_axes(s), true}); }},
      {"LpPool", "auto_pad ceil_mode dilations kernel_shape p pads strides",
       [](S s) { return p_norm(s, Taps(s).of(s[0], 0, 0), {-1}); }},
      {"MaxPool", "auto_pad ceil_mode dilations kernel_shape pads storage_order strides", pooled_maximum},
      {"MaxUnpool", "kernel_shape pads strides", unpooled, "2"},
  };
}

}  // namespace weft::onnx
