// Chooses the steps that read and write arrays.
#pragma once

#include <functional>

#include "backends/cpu/interpreter/assembler.hpp"
#include "backends/cpu/interpreter/block.hpp"
#include "backends/cpu/interpreter/regions.hpp"
#include "ir/analysis.hpp"

namespace weft::cpu {

/// An array whose elements follow the loops with plain strides.
struct Array {
  DType dtype = float32;
  Operand first;
  Shape strides;  // in elements, for each of the nest's loops
};

/// `value_of` gives the parts of subscripts that are not linear in the loops.
Value emit_read(Assembler& out, const ir::Nest& nest, const ir::Read& read, DType dtype, Operand input,
                Block block, const Regions& regions, const std::function<Value(ir::ExprId)>& value_of);

Value emit_read(Assembler& out, const Array& array, Block block);
void emit_write(Assembler& out, const Value& value, const Array& array, Block block);

Value emit_index(Assembler& out, const ir::Nest& nest, int loop, Block block);

/// A linear value as a floating one. That type holds it exactly.
Value emit_ramp(Assembler& out, const Regions::Linear& value, DType dtype, Block block);

}  // namespace weft::cpu
