// Takes blocks of rows through a row chain's stages. What only the chain needs stays in the thread's own
// memory.
#pragma once

#include "backends/cpu/run/routine.hpp"
#include "compiler/program/program.hpp"

namespace weft::cpu {

PlacedNest place(const compiler::Stage& stage, const std::vector<Operand>& operands);

/// Routines to run in order: one of at most `most_parts` parts, or several of one part each.
/// Gives the task's local operands their places.
std::vector<DividedPtr> task_routines(const compiler::Fusion& fusion, const compiler::Task& task,
                                      std::vector<Operand>& operands, int most_parts, Resources& resources);

/// Those routines as one.
DividedPtr in_turn(std::vector<DividedPtr> routines, const Resources& resources);

}  // namespace weft::cpu
