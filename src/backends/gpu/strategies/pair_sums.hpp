// The strategy for a `calls::PairSums`. A warp takes a part of the rows and a part of the columns. Each lane
// holds a few rows and their totals, while the columns and their totals travel from lane to lane.
#pragma once

#include <memory>

#include "backends/gpu/strategies/strategy.hpp"

namespace weft::gpu {

/// The parts that fill the card, for a nest over (batch..., rows, columns) that has `row_terms` results to
/// total for each row.
ir::calls::PairSums cut_pairs(const ir::Nest& terms, int64_t row_terms, const Target& target);

std::unique_ptr<Strategy> plan_pair_sums(KernelBuilder& b, const compiler::Stage& stage,
                                         const Target& target);

}  // namespace weft::gpu
