// Factorisations and triangular solves, through LAPACK.
#pragma once

#include "backends/cpu/run/routine.hpp"

namespace weft::cpu::lapack {

bool bids_for(const ir::Operation& operation);
RoutinePtr make_routine(const PlacedNest& placed, Resources& resources);

}  // namespace weft::cpu::lapack
