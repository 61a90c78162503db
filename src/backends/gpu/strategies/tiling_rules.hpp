// Tilings by fixed rules, for nests that the model of time knows too little about. Each needs the whole card.
#pragma once

#include <optional>

#include "backends/gpu/strategies/tiling.hpp"

namespace weft::gpu {

/// Lanes lie along the last loop and move 16 bytes each. Nothing unless the nest's
/// largest input is large, read about once, and contiguous along that loop.
std::optional<Tiling> streaming_tiling(const Workload& workload);

/// For an elementwise nest whose large input runs along a loop other than the last. A thread turns a tile
/// over in its registers, so that both its loads and its stores are wide.
std::optional<Tiling> transposing_tiling(const Workload& workload);

/// For a sum with a `bound_of`. Lanes lie along the row, and share a segment only where rows are too few for
/// the card.
std::optional<Tiling> segment_tiling(const Workload& workload);

/// For a sum of products over a window that slides along a loop other than the last. A thread takes a stretch
/// of that loop and all the taps along it, which read mostly the same elements.
std::optional<Tiling> stencil_tiling(const Workload& workload);

}  // namespace weft::gpu
