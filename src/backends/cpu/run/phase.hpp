// From a kernel to routines. Threads wait for each other only where the kernel ends.
#pragma once

#include "backends/cpu/run/routine.hpp"
#include "compiler/program/program.hpp"

namespace weft::cpu {

/// Appends the kernel's routines. `operands` has a place for each operand that is not local.
void add_phase(Routines& routines, const compiler::Fusion& fusion, std::vector<Operand> operands,
               Resources& resources);

}  // namespace weft::cpu
