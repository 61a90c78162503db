// The scatters that add, that update rows in place, and that keep an extreme.
#pragma once

#include "backends/cpu/run/routine.hpp"

namespace weft::cpu {

RoutinePtr scatter_add(const ir::Operation& operation, std::span<const Operand> inputs, Operand output,
                       Resources& resources);

RoutinePtr update_rows(const PlacedNest& placed, Resources& resources);

bool bids_for_row_winners(const ir::Operation& operation);
RoutinePtr row_winners(const PlacedNest& placed, Resources& resources);

}  // namespace weft::cpu
