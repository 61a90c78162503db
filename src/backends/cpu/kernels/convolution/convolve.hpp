// Runs a convolution or one of its gradients with the fastest kernel that this machine has.
#pragma once

#include "backends/cpu/run/routine.hpp"

namespace weft::cpu {

bool bids_for_convolution(const ir::Operation& operation);

/// For an operation that `bids_for_convolution` accepts.
RoutinePtr convolve(const PlacedNest& placed, Resources& resources);

}  // namespace weft::cpu
