// Layers that shrink or enlarge the spatial axes: pooling, upsampling and pixel shuffle.
#pragma once

#include <string>

#include "weft/nn/spatial.hpp"

namespace weft::nn {
namespace functional {

struct MaxPoolOptions {
  Sizes stride;  ///< by default the kernel's size
  Sizes padding = 0;
  Sizes dilation = 1;
  bool ceil_mode = false;  ///< whether a last window may stick out
};
/// A tie's gradient goes to the first element. Padding never wins, and NaN always does.
Tensor max_pool1d(const Tensor& input, const Sizes& kernel_size, const MaxPoolOptions& options = {});
Tensor max_pool2d(const Tensor& input, const Sizes& kernel_size, const MaxPoolOptions& options = {});
Tensor max_pool3d(const Tensor& input, const Sizes& kernel_size, const MaxPoolOptions& options = {});

struct AvgPoolOptions {
  Sizes stride;  ///< by default the kernel's size
  Sizes padding = 0;
  bool ceil_mode = false;
  bool count_include_pad = true;
};
Tensor avg_pool1d(const Tensor& input, const Sizes& kernel_size, const AvgPoolOptions& options = {});
Tensor avg_pool2d(const Tensor& input, const Sizes& kernel_size, const AvgPoolOptions& options = {});
Tensor avg_pool3d(const Tensor& input, const Sizes& kernel_size, const AvgPoolOptions& options = {});

struct LPPoolOptions {
  Sizes stride;  ///< by default the kernel's size
  bool ceil_mode = false;
};
/// sum(x^p)^(1/p) over each window, for p = norm_type. Where the sum is 0, so is the gradient.
Tensor lp_pool1d(const Tensor& input, double norm_type, const Sizes& kernel_size,
                 const LPPoolOptions& options = {});
Tensor lp_pool2d(const Tensor& input, double norm_type, const Sizes& kernel_size,
                 const LPPoolOptions& options = {});
Tensor lp_pool3d(const Tensor& input, double norm_type, const Sizes& kernel_size,
                 const LPPoolOptions& options = {});

/// These choose the windows that give `output_size`.
Tensor adaptive_max_pool1d(const Tensor& input, const Sizes& output_size);
Tensor adaptive_max_pool2d(const Tensor& input, const Sizes& output_size);
Tensor adaptive_max_pool3d(const Tensor& input, const Sizes& output_size);
Tensor adaptive_avg_pool1d(const Tensor& input, const Sizes& output_size);
Tensor adaptive_avg_pool2d(const Tensor& input, const Sizes& output_size);
Tensor adaptive_avg_pool3d(const Tensor& input, const Sizes& output_size);

struct InterpolateOptions {
  Sizes size;  ///< give either this or scale_factor
  Factors scale_factor;
  std::string mode = "nearest";  ///< or "linear", "bilinear" or "trilinear", by the number of spatial axes
  bool align_corners = false;
};
/// Resizes the axes of (N, C, ...) after the first two.
Tensor interpolate(const Tensor& input, const InterpolateOptions& options);

/// From (..., C * r * r, H, W) to (..., C, H * r, W * r), and back.
Tensor pixel_shuffle(const Tensor& input, int64_t upscale_factor);
Tensor pixel_unshuffle(const Tensor& input, int64_t downscale_factor);

}  // namespace functional

template <int Rank>
class MaxPool : public detail::Layer<MaxPool<Rank>> {
 public:
  explicit MaxPool(const Sizes& kernel_size, const functional::MaxPoolOptions& options = {});
  Tensor operator()(const Tensor& input) const;

 private:
  Sizes kernel_size_;
  functional::MaxPoolOptions options_;
};
using MaxPool1d = MaxPool<1>;
using MaxPool2d = MaxPool<2>;
using MaxPool3d = MaxPool<3>;

template <int Rank>
class AvgPool : public detail::Layer<AvgPool<Rank>> {
 public:
  explicit AvgPool(const Sizes& kernel_size, const functional::AvgPoolOptions& options = {});
  Tensor operator()(const Tensor& input) const;

 private:
  Sizes kernel_size_;
  functional::AvgPoolOptions options_;
};
using AvgPool1d = AvgPool<1>;
using AvgPool2d = AvgPool<2>;
using AvgPool3d = AvgPool<3>;

template <int Rank>
class LPPool : public detail::Layer<LPPool<Rank>> {
 public:
  LPPool(double norm_type, const Sizes& kernel_size, const functional::LPPoolOptions& options = {});
  Tensor operator()(const Tensor& input) const;

 private:
  double norm_type_;
  Sizes kernel_size_;
  functional::LPPoolOptions options_;
};
using LPPool1d = LPPool<1>;
using LPPool2d = LPPool<2>;
using LPPool3d = LPPool<3>;

template <int Rank>
class AdaptiveMaxPool : public detail::Layer<AdaptiveMaxPool<Rank>> {
 public:
  explicit AdaptiveMaxPool(const Sizes& output_size);
  explicit AdaptiveMaxPool(std::initializer_list<int64_t> output_size)
      : AdaptiveMaxPool(Sizes(output_size)) {}
  Tensor operator()(const Tensor& input) const;

 private:
  Sizes output_size_;
};
using AdaptiveMaxPool1d = AdaptiveMaxPool<1>;
using AdaptiveMaxPool2d = AdaptiveMaxPool<2>;
using AdaptiveMaxPool3d = AdaptiveMaxPool<3>;

template <int Rank>
class AdaptiveAvgPool : public detail::Layer<AdaptiveAvgPool<Rank>> {
 public:
  explicit AdaptiveAvgPool(const Sizes& output_size);
  explicit AdaptiveAvgPool(std::initializer_list<int64_t> output_size)
      : AdaptiveAvgPool(Sizes(output_size)) {}
  Tensor operator()(const Tensor& input) const;

 private:
  Sizes output_size_;
};
using AdaptiveAvgPool1d = AdaptiveAvgPool<1>;
using AdaptiveAvgPool2d = AdaptiveAvgPool<2>;
using AdaptiveAvgPool3d = AdaptiveAvgPool<3>;

class Upsample : public detail::Layer<Upsample> {
 public:
  explicit Upsample(const functional::InterpolateOptions& options);
  Tensor operator()(const Tensor& input) const;

 private:
  functional::InterpolateOptions options_;
};

class PixelShuffle : public detail::Layer<PixelShuffle> {
 public:
  explicit PixelShuffle(int64_t upscale_factor);
  Tensor operator()(const Tensor& input) const { return functional::pixel_shuffle(input, factor_); }

 private:
  int64_t factor_;
};

class PixelUnshuffle : public detail::Layer<PixelUnshuffle> {
 public:
  explicit PixelUnshuffle(int64_t downscale_factor);
  Tensor operator()(const Tensor& input) const { return functional::pixel_unshuffle(input, factor_); }

 private:
  int64_t factor_;
};

}  // namespace weft::nn
