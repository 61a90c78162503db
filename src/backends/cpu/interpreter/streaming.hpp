// Reductions that one step can do whole, because their terms come straight from memory.
#pragma once

#include <span>

#include "backends/cpu/interpreter/assembler.hpp"

namespace weft::cpu {

/// One operand of the terms.
struct Stream {
  Value start;     // at the reduction's first step
  int64_t stride;  // in elements
};

/// The reduction of `rows` blocks, or the sum of products of two. The streams move by their strides from row
/// to row.
Value emit_rows(Assembler& out, ir::Op combine, std::span<const Stream> streams, int64_t rows);

/// For each lane, the reduction of `length` consecutive elements, or of products of two. The streams move by
/// their strides from lane to lane. `term` tells an `Op::scale` from a plain product.
Value emit_dots(Assembler& out, ir::Op combine, std::span<const Stream> streams, int64_t length, int lanes,
                ir::Op term);

}  // namespace weft::cpu
