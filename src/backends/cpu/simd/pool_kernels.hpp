// The maxima of windows along one axis, and their gradient, which goes to the first maximum of each.
#pragma once

#include <cstdint>

namespace weft::cpu {

/// The input is (lines, size, inner) and the output (lines, count, inner). If `inner` is 1, the stride is at
/// most 2.
struct PoolBlock {
  int64_t lines, inner;
  int64_t size, taps, stride, dilation, before, count;
  const float* input;
  const float *output, *cotangent;  // null unless the result is the gradient
  float* result;

  /// Whether each element lies in exactly one window.
  bool is_tiled() const { return taps == stride && dilation == 1 && before == 0 && count * stride == size; }
};

using PoolKernel = void (*)(const PoolBlock&);

/// Null where the target has no masked loads.
PoolKernel pool_kernel();

}  // namespace weft::cpu
