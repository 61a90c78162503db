// Stable sorts of one row, in which the zeros are equal and NaN is greatest.
#pragma once

#include <cstddef>
#include <cstdint>

#include "ir/calls.hpp"
#include "weft/dtype.hpp"

namespace weft::cpu {

/// Writes the int64 positions of the `n` keys in their order, or else the keys. `n` fits in 32 bits.
void sort_row(const std::byte* keys, DType dtype, int64_t n, ir::calls::Sort sort, std::byte* result);

}  // namespace weft::cpu
