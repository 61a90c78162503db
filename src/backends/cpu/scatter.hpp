// The scatter that keeps an extreme. `routine.hpp` declares the one that adds.
#pragma once

#include "backends/cpu/routine.hpp"

namespace weft::cpu {

bool bids_for_row_winners(const ir::Operation& operation);
RoutinePtr row_winners(const PlacedNest& placed, Resources& resources);

}  // namespace weft::cpu
