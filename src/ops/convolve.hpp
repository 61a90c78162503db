// A convolution and its two gradients, as calls. Each one's gradients are the other two.
#pragma once

#include "ops/window.hpp"

namespace weft::detail {

/// Each function sets the `result` for itself.
using ir::calls::Convolution;

/// (N, C, sizes...) and (O, C / groups, taps...) give (N, O, counts...).
Tensor convolve(const Convolution& convolution, const Tensor& input, const Tensor& weight);
/// This is also the transposed convolution.
Tensor input_gradient(const Convolution& convolution, const Tensor& cotangent, const Tensor& weight);
Tensor weight_gradient(const Convolution& convolution, const Tensor& input, const Tensor& cotangent);

}  // namespace weft::detail
