// Convolution and transposed convolution, with PyTorch's arguments, initialisation and layouts.
#pragma once

#include <string>

#include "weft/nn/spatial.hpp"

namespace weft::nn {

/// The amount added at both ends of each spatial axis, or "valid" for none, or "same" to keep the sizes.
struct Padding {
  template <std::integral T>
  Padding(T amount) : amounts(amount) {}
  Padding(std::initializer_list<int64_t> list) : amounts(list) {}
  Padding(Sizes list) : amounts(std::move(list)) {}
  Padding(const char* name) : rule(name) {}
  Padding(std::string name) : rule(std::move(name)) {}

  Sizes amounts;
  std::optional<std::string> rule;
};

namespace functional {

struct ConvOptions {
  Tensor bias;
  Sizes stride = 1;
  Padding padding = 0;
  Sizes dilation = 1;
  int64_t groups = 1;
};
/// Cross-correlation with a weight of shape (out, in / groups, kernel...).
Tensor conv1d(const Tensor& input, const Tensor& weight, const ConvOptions& options = {});
Tensor conv2d(const Tensor& input, const Tensor& weight, const ConvOptions& options = {});
Tensor conv3d(const Tensor& input, const Tensor& weight, const ConvOptions& options = {});

struct ConvTransposeOptions {
  Tensor bias;
  Sizes stride = 1;
  Sizes padding = 0;
  Sizes output_padding = 0;  ///< added to the end of each axis of the result
  int64_t groups = 1;
  Sizes dilation = 1;
};
/// A convolution's gradient in its input. The weight has shape (in, out / groups, kernel...).
Tensor conv_transpose1d(const Tensor& input, const Tensor& weight, const ConvTransposeOptions& options = {});
Tensor conv_transpose2d(const Tensor& input, const Tensor& weight, const ConvTransposeOptions& options = {});
Tensor conv_transpose3d(const Tensor& input, const Tensor& weight, const ConvTransposeOptions& options = {});

}  // namespace functional

struct ConvOptions {
  Sizes stride = 1;
  Padding padding = 0;
  Sizes dilation = 1;
  int64_t groups = 1;
  bool bias = true;
  std::string padding_mode = "zeros";  ///< or "reflect", "replicate" or "circular"
  std::optional<Device> device;
  DType dtype = default_dtype();
};

template <int Rank>
class Conv : public detail::Layer<Conv<Rank>> {
 public:
  Conv(int64_t in_channels, int64_t out_channels, const Sizes& kernel_size, const ConvOptions& options = {});
  Tensor operator()(const Tensor& input) const;

  Parameter weight() const;
  std::optional<Parameter> bias() const { return this->find_parameter("bias"); }

 private:
  ConvOptions options_;
};
using Conv1d = Conv<1>;
using Conv2d = Conv<2>;
using Conv3d = Conv<3>;

struct ConvTransposeOptions {
  Sizes stride = 1;
  Sizes padding = 0;
  Sizes output_padding = 0;
  int64_t groups = 1;
  bool bias = true;
  Sizes dilation = 1;
  std::optional<Device> device;
  DType dtype = default_dtype();
};

template <int Rank>
class ConvTranspose : public detail::Layer<ConvTranspose<Rank>> {
 public:
  ConvTranspose(int64_t in_channels, int64_t out_channels, const Sizes& kernel_size,
                const ConvTransposeOptions& options = {});
  Tensor operator()(const Tensor& input) const;

  Parameter weight() const;
  std::optional<Parameter> bias() const { return this->find_parameter("bias"); }

 private:
  ConvTransposeOptions options_;
};
using ConvTranspose1d = ConvTranspose<1>;
using ConvTranspose2d = ConvTranspose<2>;
using ConvTranspose3d = ConvTranspose<3>;

}  // namespace weft::nn
