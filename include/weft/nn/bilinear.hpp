// The layer that is linear in each of two inputs.
#pragma once

#include "weft/nn/layers.hpp"

namespace weft::nn {
namespace functional {

/// y[..., k] = input1[..., i] * weight[k, i, j] * input2[..., j] + bias[k].
Tensor bilinear(const Tensor& input1, const Tensor& input2, const Tensor& weight, const Tensor& bias = {});

}  // namespace functional

class Bilinear : public detail::Layer<Bilinear> {
 public:
  Bilinear(int64_t in1_features, int64_t in2_features, int64_t out_features,
           const LinearOptions& options = {});
  Tensor operator()(const Tensor& input1, const Tensor& input2) const;

  Parameter weight() const;
  std::optional<Parameter> bias() const { return find_parameter("bias"); }
};

}  // namespace weft::nn
