// The strategy for a `calls::UpdateRows` that stores rows, or stores or adds the entries that it computes.
#pragma once

#include <memory>

#include "backends/gpu/strategies/strategy.hpp"

namespace weft::gpu {

std::unique_ptr<Strategy> plan_row_stores(KernelBuilder& b, const compiler::Stage& stage);

}  // namespace weft::gpu
