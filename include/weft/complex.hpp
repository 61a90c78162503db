// The parts of complex numbers. The gradient of a real loss by x + iy is dL/dx + i dL/dy, as in PyTorch.
#pragma once

#include "weft/tensor.hpp"

namespace weft {

/// These take real tensors too.
Tensor real(const Tensor& x);
Tensor imag(const Tensor& x);
Tensor conj(const Tensor& x);
/// The argument, in [-pi, pi].
Tensor angle(const Tensor& x);

/// real + i * imag, from real operands.
Tensor complex(const Operand& real, const Operand& imag);

}  // namespace weft
