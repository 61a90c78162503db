// Named calls that have kernels of their own.
#pragma once

#include "backends/cpu/run/routine.hpp"
#include "compiler/program/program.hpp"

namespace weft::cpu {

bool bids_for(const ir::Operation& operation, const compiler::Numerics& numerics);

/// For an operation that `bids_for` accepts, unless it is a `row_call`.
RoutinePtr named_call(const PlacedNest& placed, Resources& resources);

}  // namespace weft::cpu
