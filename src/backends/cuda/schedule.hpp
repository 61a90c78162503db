#pragma once

#include "backends/cuda/executable.hpp"
#include "backends/cuda/runtime.hpp"

namespace weft::cuda {

/// Gives each of the program's kernels to a supplier or generates it, and lists the launches.
Schedule make_schedule(Runtime& runtime, const compiler::Program& program, const compiler::Target& target);

}  // namespace weft::cuda
