// The tiling of a nest that waits only for memory.
#pragma once

#include <optional>

#include "backends/gpu/strategies/tiling.hpp"

namespace weft::gpu {

/// Lanes lie along the last loop and move 16 bytes each. Nothing unless the nest has the whole card and its
/// largest input is large, read about once, and contiguous along that loop.
std::optional<Tiling> streaming_tiling(const Workload& workload);

}  // namespace weft::gpu
