// Sums that one step can do whole, because their terms come straight from memory.
#pragma once

#include <span>

#include "backends/cpu/interpreter/assembler.hpp"

namespace weft::cpu {

/// One factor of the terms.
struct Stream {
  Value start;     // at the sum's first step
  int64_t stride;  // in elements
};

/// The sum of `rows` blocks, or of products of two. The streams move by their strides from row to row.
Value emit_row_sum(Assembler& out, std::span<const Stream> streams, int64_t rows);

/// For each lane, the sum of `length` consecutive elements, or of products of two. The streams move by
/// their strides from lane to lane.
Value emit_dots(Assembler& out, std::span<const Stream> streams, int64_t length, int lanes);

}  // namespace weft::cpu
