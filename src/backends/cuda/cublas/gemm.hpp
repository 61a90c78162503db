// Puts a contraction in the terms of BLAS, whose matrices are column-major.
#pragma once

#include <optional>

#include "compiler/program/program.hpp"

namespace weft::cuda {

/// out = op(left) op(right) for each of `batches`, where op transposes a matrix that is marked so.
struct Gemm {
  /// As it lies in memory, in elements: a column is contiguous, and the next starts `leading` further on.
  struct Matrix {
    int operand = 0;  // among the operation's inputs; for `out`, its outputs
    DType dtype = float32;
    int64_t offset = 0, rows = 1, columns = 1, leading = 1, batch_stride = 0;
    bool transposed = false;
  };
  Matrix left, right, out;
  int64_t batches = 1;
  std::optional<int> bias;  // the input that is added to each column of `out`
  bool tf32 = false;        // float32 factors may be rounded

  int64_t depth() const { return left.transposed ? left.rows : left.columns; }
  double multiplications() const;
  bool uses_tensor_cores() const { return tf32 || is_half(left.dtype); }
};

/// Tells apart any two that differ.
std::string to_string(const Gemm& gemm);

/// Nothing unless the operation is a product, with or without a bias, that BLAS can express, and large enough
/// to be worth loading a library and giving up fusion for.
std::optional<Gemm> as_large_gemm(const ir::Operation& operation, const compiler::Numerics& numerics = {});

/// Whether a generated kernel might still be faster.
bool is_near_threshold(const Gemm& gemm);

}  // namespace weft::cuda
