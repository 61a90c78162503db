// Convolution, pooling, resampling and the normalisation of channels: functions, and the layers' makers.
#include <array>

#include "layer.hpp"
#include "weft/nn/convolution.hpp"
#include "weft/nn/normalization.hpp"
#include "weft/nn/patches.hpp"
#include "weft/nn/pooling.hpp"

namespace weft::python {

template <>
struct Convert<nn::Sizes> {
  static constexpr auto name = Convert<Shape>::name;
  static nn::Sizes from(nb::handle object) {
    return object.is_none() ? Shape() : python::from<Shape>(object);
  }
};

template <>
struct Convert<nn::Padding> {
  static constexpr auto name = nb::detail::const_name("weft._types.Ints | str");
  static nn::Padding from(nb::handle object) {
    if (nb::isinstance<nb::str>(object)) return python::from<std::string>(object);
    return nn::Sizes(python::from<Shape>(object));
  }
};

template <>
struct Convert<nn::Factors> {
  static constexpr auto name = nb::detail::const_name("float | collections.abc.Sequence[float]");
  static nn::Factors from(nb::handle object) {
    if (object.is_none()) return {};
    if (!nb::isinstance<nb::tuple>(object) && !nb::isinstance<nb::list>(object))
      return python::from<double>(object);
    nn::Factors factors;
    for (const nb::handle item : object) factors.values.push_back(python::from<double>(item));
    return factors;
  }
};

/// A running statistic: None, a Variable, or outside training a plain tensor.
struct Statistic {
  std::optional<Variable> variable;
  std::optional<Tensor> plain;

  Tensor value() const {
    if (!plain && !variable) throw ValueError("give both running_mean and running_var, or neither.");
    return plain ? *plain : variable->value();
  }
};

template <>
struct Convert<Statistic> {
  static constexpr auto name = nb::detail::const_name("weft._types.TensorLike");
  static Statistic from(nb::handle object) {
    if (const Variable* variable = if_variable(object)) return {.variable = *variable};
    return {.plain = python::from<OptionalTensor>(object)};
  }
};

namespace {

using nn::Padding;
using nn::Sizes;
using OptionalReal = std::optional<double>;

/// The one of three that is for this many spatial axes.
template <int Rank, class T>
constexpr T pick(T one, T two, T three) {
  return std::array{one, two, three}[Rank - 1];
}
#define WEFT_NAME(stem) pick<Rank>(#stem "1d", #stem "2d", #stem "3d")
#define WEFT_FUNCTION(stem) pick<Rank>(F::stem##1d, F::stem##2d, F::stem##3d)

template <int Rank>
void bind_convolution(LayerClass& layer, nb::module_& scope) {
  def(
      scope, WEFT_NAME(conv),
      [](const Tensor& x, const Tensor& weight, const OptionalTensor& bias, const Sizes& stride,
         const Padding& padding, const Sizes& dilation, int64_t groups) {
        return WEFT_FUNCTION(conv)(x, weight, {or_none(bias), stride, padding, dilation, groups});
      },
      "input"_a, "weight"_a, "bias"_a = nb::none(), "stride"_a = 1, "padding"_a = 0, "dilation"_a = 1,
      "groups"_a = 1,
      "Cross-correlation with a weight (out, in / groups, *kernel). The padding may be 'same' or 'valid'.");
  def(
      scope, WEFT_NAME(conv_transpose),
      [](const Tensor& x, const Tensor& weight, const OptionalTensor& bias, const Sizes& stride,
         const Sizes& padding, const Sizes& extra, int64_t groups, const Sizes& dilation) {
        return WEFT_FUNCTION(conv_transpose)(x, weight,
                                             {or_none(bias), stride, padding, extra, groups, dilation});
      },
      "input"_a, "weight"_a, "bias"_a = nb::none(), "stride"_a = 1, "padding"_a = 0, "output_padding"_a = 0,
      "groups"_a = 1, "dilation"_a = 1,
      "A convolution's gradient in its input, with a weight (in, out / groups, *kernel).");
  maker(
      layer, WEFT_NAME(Conv),
      [](int64_t in, int64_t out, const Sizes& kernel, const Sizes& stride, const Padding& padding,
         const Sizes& dilation, int64_t groups, bool bias, const std::string& mode, OptionalDevice device,
         OptionalType dtype) -> Layer {
        return nn::Conv<Rank>(
            in, out, kernel,
            {stride, padding, dilation, groups, bias, mode, device, dtype.value_or(default_dtype())});
      },
      "in_channels"_a, "out_channels"_a, "kernel_size"_a, "stride"_a, "padding"_a, "dilation"_a, "groups"_a,
      "bias"_a, "padding_mode"_a, "device"_a.none(), "dtype"_a.none());
  maker(
      layer, WEFT_NAME(ConvTranspose),
      [](int64_t in, int64_t out, const Sizes& kernel, const Sizes& stride, const Sizes& padding,
         const Sizes& extra, int64_t groups, bool bias, const Sizes& dilation, OptionalDevice device,
         OptionalType dtype) -> Layer {
        return nn::ConvTranspose<Rank>(
            in, out, kernel,
            {stride, padding, extra, groups, bias, dilation, device, dtype.value_or(default_dtype())});
      },
      "in_channels"_a, "out_channels"_a, "kernel_size"_a, "stride"_a, "padding"_a, "output_padding"_a,
      "groups"_a, "bias"_a, "dilation"_a, "device"_a.none(), "dtype"_a.none());
}

template <int Rank>
void bind_pooling(LayerClass& layer, nb::module_& scope) {
  def(
      scope, WEFT_NAME(max_pool),
      [](const Tensor& x, const Sizes& kernel, const Sizes& stride, const Sizes& padding,
         const Sizes& dilation, bool ceil_mode) {
        return WEFT_FUNCTION(max_pool)(x, kernel, {stride, padding, dilation, ceil_mode});
      },
      "input"_a, "kernel_size"_a, "stride"_a = nb::none(), "padding"_a = 0, "dilation"_a = 1,
      "ceil_mode"_a = false, "The maximum of each window. A tie's gradient goes to the first element.");
  def(
      scope, WEFT_NAME(avg_pool),
      [](const Tensor& x, const Sizes& kernel, const Sizes& stride, const Sizes& padding, bool ceil_mode,
         bool with_padding) {
        return WEFT_FUNCTION(avg_pool)(x, kernel, {stride, padding, ceil_mode, with_padding});
      },
      "input"_a, "kernel_size"_a, "stride"_a = nb::none(), "padding"_a = 0, "ceil_mode"_a = false,
      "count_include_pad"_a = true, "The mean of each window.");
  def(scope, WEFT_NAME(adaptive_max_pool), WEFT_FUNCTION(adaptive_max_pool), "input"_a, "output_size"_a,
      "The maxima of the windows that give this size.");
  def(scope, WEFT_NAME(adaptive_avg_pool), WEFT_FUNCTION(adaptive_avg_pool), "input"_a, "output_size"_a,
      "The means of the windows that give this size.");
  maker(
      layer, WEFT_NAME(MaxPool),
      [](const Sizes& kernel, const Sizes& stride, const Sizes& padding, const Sizes& dilation,
         bool ceil_mode) -> Layer {
        return nn::MaxPool<Rank>(kernel, {stride, padding, dilation, ceil_mode});
      },
      "kernel_size"_a, "stride"_a.none(), "padding"_a, "dilation"_a, "ceil_mode"_a);
  maker(
      layer, WEFT_NAME(AvgPool),
      [](const Sizes& kernel, const Sizes& stride, const Sizes& padding, bool ceil_mode, bool with_padding)
          -> Layer { return nn::AvgPool<Rank>(kernel, {stride, padding, ceil_mode, with_padding}); },
      "kernel_size"_a, "stride"_a.none(), "padding"_a, "ceil_mode"_a, "count_include_pad"_a);
  def(
      scope, WEFT_NAME(lp_pool),
      [](const Tensor& x, double p, const Sizes& kernel, const Sizes& stride, bool ceil_mode) {
        return WEFT_FUNCTION(lp_pool)(x, p, kernel, {stride, ceil_mode});
      },
      "input"_a, "norm_type"_a, "kernel_size"_a, "stride"_a = nb::none(), "ceil_mode"_a = false,
      "sum(x ** p) ** (1 / p) over each window.");
  maker(
      layer, WEFT_NAME(LPPool),
      [](double p, const Sizes& kernel, const Sizes& stride, bool ceil_mode) -> Layer {
        return nn::LPPool<Rank>(p, kernel, {stride, ceil_mode});
      },
      "norm_type"_a, "kernel_size"_a, "stride"_a.none(), "ceil_mode"_a);
  maker(
      layer, WEFT_NAME(AdaptiveMaxPool),
      [](const Sizes& size) -> Layer { return nn::AdaptiveMaxPool<Rank>(size); }, "output_size"_a);
  maker(
      layer, WEFT_NAME(AdaptiveAvgPool),
      [](const Sizes& size) -> Layer { return nn::AdaptiveAvgPool<Rank>(size); }, "output_size"_a);
}

template <class Norm, class Momentum>
void bind_running_norm(LayerClass& layer, const char* name) {
  maker(
      layer, name,
      [](int64_t features, double eps, Momentum momentum, bool affine, bool tracks, OptionalDevice device,
         OptionalType dtype) -> Layer {
        return Norm(features, {eps, momentum, affine, tracks, device, dtype.value_or(default_dtype())});
      },
      "num_features"_a, "eps"_a, "momentum"_a.none(), "affine"_a, "track_running_stats"_a, "device"_a.none(),
      "dtype"_a.none());
}

template <int Rank>
void bind_rank(LayerClass& layer, nb::module_& scope) {
  bind_convolution<Rank>(layer, scope);
  bind_pooling<Rank>(layer, scope);
  bind_running_norm<nn::BatchNorm<Rank>, OptionalReal>(layer, WEFT_NAME(BatchNorm));
  bind_running_norm<nn::InstanceNorm<Rank>, double>(layer, WEFT_NAME(InstanceNorm));
}
#undef WEFT_NAME
#undef WEFT_FUNCTION

void bind_resampling(LayerClass& layer, nb::module_& scope) {
  def(
      scope, "interpolate",
      [](const Tensor& x, const Sizes& size, const nn::Factors& factor, const std::string& mode,
         std::optional<bool> corners) {
        return F::interpolate(x, {size, factor, mode, corners.value_or(false)});
      },
      "input"_a, "size"_a = nb::none(), "scale_factor"_a = nb::none(), "mode"_a = "nearest",
      "align_corners"_a = nb::none(),
      "Resizes the axes after (N, C). The mode is 'nearest', 'linear', 'bilinear' or 'trilinear'.");
  def(scope, "pixel_shuffle", F::pixel_shuffle, "input"_a, "upscale_factor"_a,
      "From (..., C * r * r, H, W) to (..., C, H * r, W * r).");
  def(scope, "pixel_unshuffle", F::pixel_unshuffle, "input"_a, "downscale_factor"_a,
      "From (..., C, H * r, W * r) to (..., C * r * r, H, W).");
  maker(
      layer, "Upsample",
      [](const Sizes& size, const nn::Factors& factor, const std::string& mode, std::optional<bool> corners)
          -> Layer { return nn::Upsample({size, factor, mode, corners.value_or(false)}); },
      "size"_a.none(), "scale_factor"_a.none(), "mode"_a, "align_corners"_a.none());
  maker(
      layer, "PixelShuffle", [](int64_t factor) -> Layer { return nn::PixelShuffle(factor); },
      "upscale_factor"_a);
  maker(
      layer, "PixelUnshuffle", [](int64_t factor) -> Layer { return nn::PixelUnshuffle(factor); },
      "downscale_factor"_a);
}

void bind_patches(LayerClass& layer, nb::module_& scope) {
  def(
      scope, "unfold",
      [](const Tensor& x, const Sizes& kernel, const Sizes& dilation, const Sizes& padding,
         const Sizes& stride) { return F::unfold(x, kernel, {dilation, padding, stride}); },
      "input"_a, "kernel_size"_a, "dilation"_a = 1, "padding"_a = 0, "stride"_a = 1,
      "The blocks of (N, C, H, W) as the columns of (N, C * kernel elements, blocks).");
  def(
      scope, "fold",
      [](const Tensor& x, const Sizes& size, const Sizes& kernel, const Sizes& dilation, const Sizes& padding,
         const Sizes& stride) { return F::fold(x, size, kernel, {dilation, padding, stride}); },
      "input"_a, "output_size"_a, "kernel_size"_a, "dilation"_a = 1, "padding"_a = 0, "stride"_a = 1,
      "The way back from unfold, in which blocks that overlap add up.");
  def(
      scope, "grid_sample",
      [](const Tensor& x, const Tensor& grid, const std::string& mode, const std::string& padding,
         std::optional<bool> corners) {
        return F::grid_sample(x, grid, {mode, padding, corners.value_or(false)});
      },
      "input"_a, "grid"_a, "mode"_a = "bilinear", "padding_mode"_a = "zeros", "align_corners"_a = nb::none(),
      "Interpolates images or volumes at the points of a grid, whose coordinates run from -1 to 1.");
  maker(
      layer, "Unfold",
      [](const Sizes& kernel, const Sizes& dilation, const Sizes& padding, const Sizes& stride) -> Layer {
        return nn::Unfold(kernel, {dilation, padding, stride});
      },
      "kernel_size"_a, "dilation"_a, "padding"_a, "stride"_a);
  maker(
      layer, "Fold",
      [](const Sizes& size, const Sizes& kernel, const Sizes& dilation, const Sizes& padding,
         const Sizes& stride) -> Layer { return nn::Fold(size, kernel, {dilation, padding, stride}); },
      "output_size"_a, "kernel_size"_a, "dilation"_a, "padding"_a, "stride"_a);
}

void bind_normalization(LayerClass& layer, nb::module_& scope) {
  def(
      scope, "batch_norm",
      [](const Tensor& x, const Statistic& mean, const Statistic& variance, const OptionalTensor& weight,
         const OptionalTensor& bias, bool training, double momentum, double eps) {
        const F::BatchNormOptions options{or_none(weight), or_none(bias), training, momentum, eps};
        if (mean.plain || variance.plain) return F::batch_norm(x, mean.value(), variance.value(), options);
        return F::batch_norm(x, mean.variable, variance.variable, options);
      },
      "input"_a, "running_mean"_a.none(), "running_var"_a.none(), "weight"_a = nb::none(),
      "bias"_a = nb::none(), "training"_a = false, "momentum"_a = 0.1, "eps"_a = 1e-5,
      "Normalises each channel of (N, C, ...). Training uses the batch's statistics and updates the "
      "Variables.");
  def(
      scope, "instance_norm",
      [](const Tensor& x, const Statistic& mean, const Statistic& variance, const OptionalTensor& weight,
         const OptionalTensor& bias, bool own, double momentum, double eps) {
        // With given statistics the two norms are one function.
        if (mean.plain || variance.plain)
          return F::batch_norm(x, mean.value(), variance.value(),
                               {or_none(weight), or_none(bias), own, momentum, eps});
        return F::instance_norm(
            x, {mean.variable, variance.variable, or_none(weight), or_none(bias), own, momentum, eps});
      },
      "input"_a, "running_mean"_a.none() = nb::none(), "running_var"_a.none() = nb::none(),
      "weight"_a = nb::none(), "bias"_a = nb::none(), "use_input_stats"_a = true, "momentum"_a = 0.1,
      "eps"_a = 1e-5, "Normalises each channel of each sample of (N, C, ...).");
  def(
      scope, "group_norm",
      [](const Tensor& x, int64_t groups, const OptionalTensor& weight, const OptionalTensor& bias,
         double eps) { return F::group_norm(x, groups, {or_none(weight), or_none(bias), eps}); },
      "input"_a, "num_groups"_a, "weight"_a = nb::none(), "bias"_a = nb::none(), "eps"_a = 1e-5,
      "Normalises each group of channels of each sample of (N, C, ...).");
  def(
      scope, "rms_norm",
      [](const Tensor& x, const Shape& shape, const OptionalTensor& weight, OptionalReal eps) {
        return F::rms_norm(x, shape, {or_none(weight), eps});
      },
      "input"_a, "normalized_shape"_a, "weight"_a = nb::none(), "eps"_a = nb::none(),
      "Divides by the root mean square over the last axes, then scales.");
  maker(
      layer, "GroupNorm",
      [](int64_t groups, int64_t channels, double eps, bool affine, OptionalDevice device,
         OptionalType dtype) -> Layer {
        return nn::GroupNorm(groups, channels, {eps, affine, device, dtype.value_or(default_dtype())});
      },
      "num_groups"_a, "num_channels"_a, "eps"_a, "affine"_a, "device"_a.none(), "dtype"_a.none());
  maker(
      layer, "RMSNorm",
      [](const Shape& shape, OptionalReal eps, bool affine, OptionalDevice device, OptionalType dtype)
          -> Layer { return nn::RMSNorm(shape, {eps, affine, device, dtype.value_or(default_dtype())}); },
      "normalized_shape"_a, "eps"_a.none(), "elementwise_affine"_a, "device"_a.none(), "dtype"_a.none());
}

}  // namespace

void bind_spatial(nb::module_& core, nb::module_& functional) {
  auto layer = nb::borrow<LayerClass>(core.attr("Layer"));
  bind_rank<1>(layer, functional);
  bind_rank<2>(layer, functional);
  bind_rank<3>(layer, functional);
  bind_resampling(layer, functional);
  bind_patches(layer, functional);
  bind_normalization(layer, functional);
}

}  // namespace weft::python
