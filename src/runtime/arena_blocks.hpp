// Some devices limit one allocation to less than a step's intermediate values take.
#pragma once

#include <vector>

#include "compiler/program/program.hpp"

namespace weft::runtime {

/// Cuts the arena of a program that was planned with this `largest_block`. The blocks get the slots from the
/// arena's on, and their sizes are returned. Raises MemoryError if one array is too large.
std::vector<int64_t> split_arena(compiler::Program& program, int64_t largest_block);

}  // namespace weft::runtime
