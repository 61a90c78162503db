// Normalisation, softmax and the losses.
#include "onnx/operators/step.hpp"
#include "weft/grad.hpp"

namespace weft::onnx {
namespace {

namespace F = nn::functional;

double epsilon_of(const Step& s) { return s.real("epsilon", 1e-5); }

Tensors normalized_batch(const Step& s) {
  require(s.flag("spatial", true), "weft lacks statistics for each position.");
  const Tensor& x = s.ranked(0, 2);
  const auto like_scale = [&](size_t input) { return astype(s[input], s[1].dtype()); };
  const F::BatchNormOptions options{s[1], s[2], s.flag("training_mode"), 0, epsilon_of(s)};
  if (!options.training) return {F::batch_norm(x, like_scale(3), like_scale(4), options)};
  Ints others = counting(0, x.ndim());
  others.erase(others.begin() + 1);
  const double kept = s.real("momentum", 0.9);
  return {F::batch_norm(x, std::nullopt, std::nullopt, options), s[3] * kept + mean(x, {others}) * (1 - kept),
          s[4] * kept + var(x, {others}) * (1 - kept)};
}

Tensor normalized_groups(const Step& s, int64_t groups) {
  const int64_t channels = s.ranked(0, 2).shape()[1];
  // Before version 21, the scale and the bias were by group.
  const auto by_channel = [&](const Tensor& x) {
    return x.size() == groups ? repeat(x, channels / groups) : x;
  };
  return F::group_norm(s[0], groups, {by_channel(s[1]), by_channel(s[2]), epsilon_of(s)});
}

Shape normalized_shape(const Step& s) { return {s[0].shape().begin() + s.axis(-1), s[0].shape().end()}; }

Tensors normalized_layer(const Step& s) {
  const Shape shape = normalized_shape(s);
  const Tensor bias = s.optional(2);
  Tensors results;
  if (s[1].shape() == shape && (!bias.defined() || bias.shape() == shape)) {
    results = {F::layer_norm(s[0], shape, {s[1], bias, epsilon_of(s)})};
  } else {
    const Tensor scaled = F::layer_norm(s[0], shape, {.eps = epsilon_of(s)}) * s[1];
    results = {bias.defined() ? scaled + bias : scaled};
  }
  if (!s.wants(1) && !s.wants(2)) return results;
  const Ints axes = counting(s.axis(-1), s[0].ndim());
  const Tensor x = astype(s[0], s.dtype("stash_type", float32));
  return {results[0], mean(x, {axes, true}),
          1 / sqrt(var(x, {.axis = axes, .keepdims = true}) + epsilon_of(s))};
}

Tensor normalized_squares(const Step& s) {
  const Shape shape = normalized_shape(s);
  if (s[1].shape() == shape && s[1].dtype() == s[0].dtype())
    return F::rms_norm(s[0], shape, {s[1], epsilon_of(s)});
  return astype(F::rms_norm(s[0], shape, {.eps = epsilon_of(s)}), s[1].dtype()) * s[1];
}

Tensor normalized_length(const Step& s) {
  const SumOptions over{.axis = s.axis(-1), .keepdims = true};
  require(s.count("p", 2) <= 2, "p must be 1 or 2.");
  const Tensor x = wide(s[0]), length = s.count("p", 2) == 1 ? sum(abs(x), over) : sqrt(sum(x * x, over));
  return astype(x / where(length == 0, 1, length), s[0].dtype());
}

Tensor standardized(const Step& s) {
  const Ints axes = s.integers("axes", {0, 2, 3});
  const Tensor x = wide(s[0]), deviation = weft::std(x, {.axis = axes, .keepdims = true});
  return astype((x - mean(x, {axes, true})) / (deviation + s.real("epsilon", 1e-9)), s[0].dtype());
}

Tensor normalized_locally(const Step& s) {
  const Tensor& x = s.ranked(0, 2);
  const int64_t size = s.count("size");
  std::vector<std::pair<int64_t, int64_t>> widths(x.ndim());
  widths[1] = {(size - 1) / 2, size / 2};
  const Tensor neighbours = arange(x.shape()[1])(all, newaxis) + arange(size);
  const Tensor level = mean(take(pad(square(wide(x)), widths), neighbours, {1}), {2});
  return astype(x / pow(s.real("bias", 1) + s.real("alpha", 1e-4) * level, s.real("beta", 0.75)), x.dtype());
}

/// Before version 13, they ran over all axes from the named one on.
Ints softmax_axes(const Step& s) {
  return s.opset < 13 ? counting(s.axis(1), s[0].ndim()) : Ints{s.axis(-1)};
}

/// ONNX asks for all digits of a logarithm near 0, which the sum of exponentials rounds away. The other
/// probabilities still have them.
Tensor log_probabilities(const Tensor& x, const Ints& axes) {
  const Tensor rough = F::log_softmax(wide(x), {axes}), fixed = stop_gradient(rough), is_sure = fixed > -1e-2;
  const Tensor doubt = sum(where(is_sure, 0, exp(fixed)), {.axis = axes, .keepdims = true});
  return rough + where(is_sure, log1p(-doubt) - fixed, 0);
}

Tensor hard_maximum(const Step& s) {
  const Ints axes = softmax_axes(s);
  Shape shape(s[0].shape().begin(), s[0].shape().begin() + axes[0]);
  shape.push_back(-1);
  const Tensor x = axes.size() > 1 ? reshape(s[0], shape) : s[0];
  const Tensor wins = along(arange(x.shape()[axes[0]]), axes[0], x.ndim()) == argmax(x, {axes[0], true});
  return reshape(astype(wins, x.dtype()), s[0].shape());
}

Tensor label_loss(const Step& s, const Tensor& logarithms) {
  const Tensor labels = astype(s[1], int64);
  const Tensor counts =
      s.has("ignore_index") ? labels != s.integer("ignore_index") : ones_like(labels, {bool_});
  const Tensor sound = where(counts, labels, 0);
  const Tensor weights =
      where(counts, s.has(2) ? take(wide(s[2]), sound) : ones({}, {logarithms.dtype()}), 0);
  const Tensor picked = squeeze(take_along_axis(logarithms, expand_dims(sound, {1}), {1}), 1);
  const Tensor losses = where(counts, -picked * weights, 0);
  const std::string reduction = s.choice("reduction", {"mean", "sum", "none"});
  const Tensor result = reduction == "none"  ? losses
                        : reduction == "sum" ? sum(losses)
                                             : sum(losses) / sum(weights);
  return astype(result, s[0].dtype());
}

Tensors cross_entropy_of(const Step& s) {
  const Tensor logarithms = log_probabilities(s[0], {1});
  return {label_loss(s, logarithms), astype(logarithms, s[0].dtype())};
}

}  // namespace

Operators normalization_operators() {
  using S = const Step&;
  return {
      {"BatchNormalization", "epsilon momentum spatial training_mode", normalized_batch, "34"},
      {"GroupNormalization", "epsilon num_groups stash_type",
       [](S s) { return normalized_groups(s, s.count("num_groups")); }},
      {"Hardmax", "axis", hard_maximum},
      {"InstanceNormalization", "epsilon",
       [](S s) { return normalized_groups(s, std::max<int64_t>(s.ranked(0, 2).shape()[1], 1)); }},
      {"LayerNormalization", "axis epsilon stash_type", normalized_layer},
      {"LogSoftmax", "axis",
       [](S s) { return astype(log_probabilities(s[0], softmax_axes(s)), s[0].dtype()); }},
      {"LpNormalization", "axis p", normalized_length},
      {"LRN", "alpha beta bias size", normalized_locally},
      {"MeanVarianceNormalization", "axes epsilon", standardized},
      {"NegativeLogLikelihoodLoss", "ignore_index reduction", [](S s) { return label_loss(s, wide(s[0])); },
       "2"},
      {"RMSNormalization", "axis epsilon stash_type", normalized_squares},
      {"Softmax", "axis", [](S s) { return F::softmax(s[0], {softmax_axes(s)}); }},
      {"SoftmaxCrossEntropyLoss", "ignore_index reduction", cross_entropy_of, "2"},
  };
}

}  // namespace weft::onnx
