// Loops whose steps the data decides, on any back end.
//
// Where a loop is not one persistent kernel, the host drives it: the stretches of work between such loops are
// programs of their own, and it reads the loop's position before each step.
#pragma once

#include "runtime/backend.hpp"

namespace weft::runtime {

/// `backend.load`, for a program that may have such loops.
std::unique_ptr<Executable> load(Backend& backend, compiler::Program program);

/// A long loop calls it between its steps, a few times a second, and stops if it throws.
void set_interruption_check(void (*check)());

}  // namespace weft::runtime
