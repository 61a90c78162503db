// Stable sorts of rows, in which the zeros are equal and NaN is greatest.
#pragma once

#include <cstddef>
#include <cstdint>

#include "ir/calls.hpp"
#include "weft/dtype.hpp"

namespace weft::cpu {

/// How many rows of this length it is best to sort in one call.
int64_t rows_sorted_together(int64_t n);

/// For each of at most that many rows of `n` keys, writes their int64 positions in order, or else the keys.
/// `n` fits in 32 bits.
void sort_rows(const std::byte* keys, DType dtype, int64_t rows, int64_t n, ir::calls::Sort sort,
               std::byte* result);

}  // namespace weft::cpu
