// A loop whose steps take less time than passing operands to their kernels would. Its kernels are planned
// again, for addresses that move with the loop, so that neighbours become one run of the interpreter.
#pragma once

#include "backends/cpu/run/routine.hpp"
#include "compiler/program/program.hpp"

namespace weft::cpu {

/// Null unless the loop is of that kind. It overwrites the table's entries from `first_spare` up to those of
/// the program's scalars.
RoutinePtr short_loop(const compiler::Repeat& repeat, const std::vector<compiler::Fusion>& fusions,
                      int first_spare, int first_scalar, Resources& resources);

}  // namespace weft::cpu
