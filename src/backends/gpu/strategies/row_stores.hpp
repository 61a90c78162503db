// The strategy for a `calls::UpdateRows` that stores or adds rows in any order.
//
// One that adds computes its updates itself: its inputs after the matrix are those of its definition's first
// node, a nest that gives an address and an update at each point.
#pragma once

#include <memory>

#include "backends/gpu/strategies/strategy.hpp"

namespace weft::gpu {

std::unique_ptr<Strategy> plan_row_stores(KernelBuilder& b, const compiler::Stage& stage);

}  // namespace weft::gpu
