// The register tiles of a contraction, and the packing of its second operand. Strides are in elements.
#pragma once

#include <cstdint>

#include "weft/dtype.hpp"

namespace weft::cpu {

/// c[i, j] = the sum over k of a[i, k] * b[k, j], for at most ProductKernels::panel_columns columns.
struct Panel {
  const void* a;
  int64_t a_row, a_depth;
  const void* b;  // each row is contiguous, and can be read up to a whole number of vectors
  int64_t b_depth;
  void* c;
  int64_t c_row;
  int64_t rows, columns, depth;
  bool accumulate;  // adds to c
  /// If not null, step k of the tile at row i prefetches lines[k] + lines_offset + i * lines_row, in bytes.
  const intptr_t* lines;
  int64_t lines_row, lines_offset;
};

struct ProductKernels {
  int panel_columns = 0;
  int tile_rows = 0;
  void (*multiply)(const Panel&) = nullptr;
  /// to[k * to_depth + j] = from[k * from_depth + j * from_column], with zeros up to a whole vector.
  void (*pack)(const void* from, int64_t from_depth, int64_t from_column, int64_t depth, int64_t columns,
               void* to, int64_t to_depth) = nullptr;
};

/// For a floating type. `pack` widens a half type, and `multiply` then works in float32.
ProductKernels product_kernels(DType dtype);

}  // namespace weft::cpu
