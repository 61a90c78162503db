// The transform of each signal along the last axis, as a call.
#pragma once

#include "ir/calls.hpp"
#include "weft/tensor.hpp"

namespace weft::detail {

/// Without normalisation. `x` is not empty, and has the length and the kind of number that the form takes.
Tensor fourier(ir::calls::Fourier kind, const Tensor& x);

}  // namespace weft::detail
