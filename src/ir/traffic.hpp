// Which nests wait for memory rather than for arithmetic.
#pragma once

#include "ir/analysis.hpp"

namespace weft::ir {

/// Moving such a value takes a GPU longer than starting a kernel.
inline bool is_large(const Type& type) { return type.bytes() >= 2 << 20; }

/// In bytes: shorter rows waste part of each transfer.
inline constexpr int64_t least_streamed_row = 32;
/// What a block takes of each row, when it sums down the columns of a large value.
inline constexpr int64_t columns_per_block = 128;

/// A read of a large input that takes a new element at nearly every step of the nest, if the nest does
/// little with each. Otherwise no_expr.
ExprId streamed_read(const Operation& operation);

}  // namespace weft::ir
