// Takes a few rows at a time through all the passes of a softmax.
#pragma once

#include <cstdint>

namespace weft::cpu {

enum class SoftmaxKind : uint8_t {
  plain,
  masked,  // a row of -inf gives zeros
  logarithm,
  weighted,  // masked, times the row's element of `second`
  // From the output, which is `first`, and its cotangent.
  gradient,
  logarithm_gradient,
};

struct SoftmaxBlock {
  static constexpr int64_t most_columns = 2048;

  SoftmaxKind kind;
  const float *first, *second;
  float* result;
  int64_t rows, width;
  /// Along a row. With 1 the rows follow each other; otherwise at most `most_columns` of them lie side by
  /// side.
  int64_t step;
};

using SoftmaxKernel = void (*)(const SoftmaxBlock&);

/// Null on the portable target.
SoftmaxKernel softmax_kernel();

}  // namespace weft::cpu
