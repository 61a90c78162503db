// The register tiles of a convolution, whose operands are found through tables of offsets, and the copies
// that feed them. Everything is counted in elements.
#pragma once

#include <cstdint>
#include <span>

#include "weft/dtype.hpp"

namespace weft::cpu {

struct Windowed {
  struct Term {
    int64_t a, b;
  };
  const void* a;
  std::span<const int64_t> rows;
  const void* b;
  std::span<const int64_t> columns;
  std::span<const Term> terms;  // at least one
  void* c;
  int64_t c_row;
  bool accumulate;  // adds to c
};

/// The same runs in each of several channels, of an array and of a buffer in the type that sums are made in.
struct Runs {
  struct Run {
    int64_t array, buffer, count;
  };
  std::span<const Run> runs;  // in the buffer's order
  int64_t step = 1;           // within a run of the array
  int64_t channels = 1, array_channel = 0, buffer_channel = 0;
};

struct WindowKernels {
  int lanes = 0;
  /// The vector at c[i * c_row + columns[j]] is the sum, over the terms, of the element at a[rows[i] +
  /// term.a] times the vector at b[columns[j] + term.b].
  void (*multiply)(const Windowed&) = nullptr;
  /// The element c[i * c_row + j] is the sum, over the terms, of the dot product of the vectors at those
  /// places.
  void (*dots)(const Windowed&) = nullptr;
  /// Sets the first `zeros` of each channel to zero first. Up to a vector after a run may become zero too.
  void (*gather)(const void* array, void* buffer, const Runs& runs, int64_t zeros) = nullptr;
  void (*scatter)(const void* buffer, void* array, const Runs& runs) = nullptr;
  /// array[i] = the sum of parts[k * stride + i] for k below `count`, in that order.
  void (*add_up)(const void* parts, int64_t count, int64_t stride, int64_t length, void* array) = nullptr;
};

/// For arrays of any floating type.
WindowKernels window_kernels(DType stored);

}  // namespace weft::cpu
