// A sorted scatter-add: each element of the result is the sum of one segment of the updates.
#pragma once

#include "backends/gpu/strategies/tiled.hpp"

namespace weft::gpu {

/// `lanes_k` threads share each element, where the segments are long.
Tiling scatter_tiling(const ir::Operation& operation, const Target& target);

void build_scatter(KernelBuilder& b, const StagePlan& plan, const StageSite& site, const Target& target);

}  // namespace weft::gpu
