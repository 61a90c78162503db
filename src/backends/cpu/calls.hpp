// Named calls that are faster as plain sequential code than as their definitions' many passes.
#pragma once

#include "backends/cpu/routine.hpp"
#include "compiler/program.hpp"

namespace weft::cpu {

bool bids_for(const ir::Operation& operation, const compiler::Numerics& numerics);

/// For an operation that `bids_for` accepts. Each has one input and one output.
RoutinePtr named_call(const ir::Operation& operation, Operand input, Operand output, Resources& resources);

}  // namespace weft::cpu
