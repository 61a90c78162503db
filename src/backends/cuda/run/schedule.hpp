#pragma once

#include "backends/cuda/run/executable.hpp"
#include "backends/cuda/run/runtime.hpp"

namespace weft::cuda {

/// Gives each of the program's kernels to a supplier or generates it, and lists the launches.
/// Bids for what one of the suppliers bids for.
compiler::Bidder bidder_of(const Runtime& runtime, const compiler::Numerics& numerics);

Schedule make_schedule(Runtime& runtime, const compiler::Program& program);

}  // namespace weft::cuda
