// Writes a reduction that passes through panels in shared memory; compiler/panels.hpp has the scheme.
#pragma once

#include "backends/gpu/stage.hpp"

namespace weft::gpu {

/// Every thread of a block has a tile of its own, and all of k.
Tiling panel_tiling(const ir::Nest& nest, const PanelPlan& panels);

/// A thread's tile is cut along n into strips of one run. The threads' first strips lie side by side, then
/// their second ones, so that a warp loads and stores neighbouring elements.
struct Strip {
  std::array<std::string, 2> offset;  // of its first m and n in the block
  Expressions* values;                // with the domain bound
};

/// Leaves the totals in the strips. `first` is the block's first m and n. Every thread must take part.
void reduce_through_panels(Writer& out, const StagePlan& plan, const std::array<std::string, 2>& first,
                           const std::vector<Strip>& strips);

}  // namespace weft::gpu
