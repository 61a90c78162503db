// A few rows times a matrix that is read once, where it lies. Strides are in elements.
#pragma once

#include <cstdint>

#include "weft/dtype.hpp"

namespace weft::cpu {

/// c[i, j] = the sum over k of a[i, k] * b[k, j]. Only b may be of a half type.
struct ThinBlock {
  const void* a;  // each row is contiguous, with zeros up to a whole vector
  int64_t a_row;
  const void* b;
  int64_t b_pitch;  // along the axis that is not contiguous
  void* c;
  int64_t c_row;
  int64_t rows, columns, depth;
  bool accumulate;  // adds to c
  void* sums;       // room for a sweep's rows, in whole vectors
};

struct ThinKernels {
  static constexpr int most_sweep_rows = 6, most_dot_rows = 16;

  void (*sweep)(const ThinBlock&) = nullptr;  // for b contiguous along j
  void (*dots)(const ThinBlock&) = nullptr;   // for b contiguous along k
};

ThinKernels thin_kernels(DType dtype_of_b);

}  // namespace weft::cpu
