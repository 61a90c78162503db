// A convolution and its two gradients, as named calls. Each one's gradients are the other two.
#pragma once

#include "ops/window.hpp"

namespace weft::detail {

/// The calls' attributes are these four numbers, and then each window's.
struct Convolution {
  int64_t batch, groups;
  int64_t inputs, outputs;  // the channels of one group
  std::vector<Window> windows;
};

/// "convolution": (N, C, sizes...) and (O, C / groups, taps...) give (N, O, counts...).
Tensor convolve(const Convolution& convolution, const Tensor& input, const Tensor& weight);
/// "convolution_input_gradient", which is also the transposed convolution.
Tensor input_gradient(const Convolution& convolution, const Tensor& cotangent, const Tensor& weight);
/// "convolution_weight_gradient".
Tensor weight_gradient(const Convolution& convolution, const Tensor& input, const Tensor& cotangent);

}  // namespace weft::detail
