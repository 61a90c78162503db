// A sorted scatter-add: each element of the result is the sum of one segment of the updates.
#pragma once

#include "backends/gpu/stage.hpp"

namespace weft::gpu {

/// `lanes_k` threads share each element, where the segments are long.
Tiling scatter_tiling(const ir::Operation& operation, const Dialect& dialect);

void write_scatter(Writer& out, const StagePlan& plan);

}  // namespace weft::gpu
