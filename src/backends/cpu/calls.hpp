// Named calls that have kernels of their own.
#pragma once

#include "backends/cpu/routine.hpp"
#include "compiler/program.hpp"

namespace weft::cpu {

bool bids_for(const ir::Operation& operation, const compiler::Numerics& numerics);

/// For an operation that `bids_for` accepts, unless it is a `row_call`.
RoutinePtr named_call(const PlacedNest& placed, Resources& resources);

}  // namespace weft::cpu
