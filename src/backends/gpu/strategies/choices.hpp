// A strategy's decision as a line for `explain`.
#pragma once

#include "backends/gpu/strategies/recurrent/plan.hpp"
#include "backends/gpu/strategies/row_tiling.hpp"
#include "backends/gpu/strategies/tiled.hpp"

namespace weft::gpu {

/// It ends with the counts of TileCosts, where the model chose the tiling.
std::string to_string(const StagePlan& plan);
std::string to_string(const RowTiling& tiling);
std::string to_string(const LoopPlan& plan);
std::string radix_choice(int64_t low_bit, int64_t high_bit, int64_t keys);
std::string pair_sums_choice(int64_t held_rows, int64_t row_parts, int64_t column_parts);
std::string running_sum_choice(int64_t along, int64_t across);

}  // namespace weft::gpu
