// Fourier transforms whose lengths have no prime factor above 5. The definition reduces all others to those.
#pragma once

#include "backends/cpu/run/routine.hpp"

namespace weft::cpu {

bool bids_for_fourier(const ir::calls::Fourier& kind);
RoutinePtr fourier_routine(const PlacedNest& placed, Resources& resources);

}  // namespace weft::cpu
