// Chooses the steps for the IR's scalar operations.
#pragma once

#include <span>

#include "backends/cpu/interpreter/assembler.hpp"

namespace weft::cpu {

/// Any operation from `cast` on.
Value emit_operation(Assembler& out, ir::Op op, DType dtype, std::span<const Value> arguments);

/// The step for an operation on floating values, with the first argument in the registers or else the second.
StepKind binary_step(ir::Op op, bool reversed = false);

/// A mask with lanes of 64 bits: a comparison of two float64, or the conjunction or disjunction of two such
/// masks.
Value emit_wide_mask(Assembler& out, ir::Op op, const Value& a, const Value& b);

/// a * b + c, all floating.
Value emit_multiply_add(Assembler& out, Value a, Value b, const Value& c);

/// Combines a block's lanes into a single element.
Value emit_lane_fold(Assembler& out, ir::Op combine, const Value& block);

/// Copies a value into memory that has its lanes' type, spreading a single element over the lanes.
void emit_copy(Assembler& out, const Value& value, const Value& destination);

/// A single element spread over lanes; a block as it is.
Value emit_spread(Assembler& out, const Value& value, int lanes);

}  // namespace weft::cpu
