// Layers and losses as functions, with PyTorch's names and defaults.
#pragma once

#include <optional>
#include <string>

#include "weft/axes.hpp"
#include "weft/tensor.hpp"

namespace weft::nn::functional {

/// input @ weight.T + bias, for a weight of shape (out, in). The bias may be left out.
Tensor linear(const Tensor& input, const Tensor& weight, const Tensor& bias = {});

Tensor relu(const Tensor& input);
Tensor sigmoid(const Tensor& input);

struct GeluOptions {
  std::string approximate = "none";  ///< or "tanh"
};
Tensor gelu(const Tensor& input, const GeluOptions& options = {});

struct SoftplusOptions {
  double beta = 1;
};
/// log(1 + exp(beta * x)) / beta. Finite for every finite x.
Tensor softplus(const Tensor& input, const SoftplusOptions& options = {});

struct SoftmaxOptions {
  Axes axis = -1;
};
/// Adds up to 1 over the axes together. Entries of +inf share the mass.
Tensor softmax(const Tensor& input, const SoftmaxOptions& options = {});
Tensor log_softmax(const Tensor& input, const SoftmaxOptions& options = {});

struct LayerNormOptions {
  Tensor weight;
  Tensor bias;
  double eps = 1e-5;
};
/// Normalises over the last axes, which must have the sizes `normalized_shape`.
Tensor layer_norm(const Tensor& input, const Shape& normalized_shape, const LayerNormOptions& options = {});

struct DropoutOptions {
  double p = 0.5;
  bool training = true;
};
/// Zeroes each element with probability p, and divides the others by 1 - p.
Tensor dropout(const Tensor& input, const DropoutOptions& options = {});
/// These drop whole channels: of (N, C, L) or (C, L); of (N, C, H, W); of (N, C, D, H, W) or (C, D, H, W).
Tensor dropout1d(const Tensor& input, const DropoutOptions& options = {});
Tensor dropout2d(const Tensor& input, const DropoutOptions& options = {});
Tensor dropout3d(const Tensor& input, const DropoutOptions& options = {});

struct NormalizeOptions {
  double p = 2;  ///< positive, and may be infinite
  Axes axis = 1;
  double eps = 1e-12;
};
/// Divides by the p-norm over the axes, or by eps if that is greater.
Tensor normalize(const Tensor& input, const NormalizeOptions& options = {});

struct CosineSimilarityOptions {
  int64_t axis = 1;
  double eps = 1e-8;  ///< the least that each length counts as
};
/// The cosine of the angle between the vectors along an axis, after broadcasting.
Tensor cosine_similarity(const Tensor& x1, const Tensor& x2, const CosineSimilarityOptions& options = {});

struct LossOptions {
  std::string reduction = "mean";  ///< or "sum" or "none"
};
/// The shapes must be equal: nothing is broadcast.
Tensor mse_loss(const Tensor& input, const Tensor& target, const LossOptions& options = {});

struct CrossEntropyOptions {
  Tensor weight;  ///< of each class
  int64_t ignore_index = -100;
  std::string reduction = "mean";
  double label_smoothing = 0;
};
/// `input` holds logits of shape (C,), (N, C) or (N, C, ...). `target` holds integer labels, without the
/// axis C, or probabilities of the same shape. With every label ignored, the loss is 0.
Tensor cross_entropy(const Tensor& input, const Tensor& target, const CrossEntropyOptions& options = {});

}  // namespace weft::nn::functional
