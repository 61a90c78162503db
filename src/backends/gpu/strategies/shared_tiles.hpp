// A reduction whose operands pass through tiles in shared memory; schedule/shared_tile_plan.hpp has the
// scheme.
#pragma once

#include <deque>

#include "backends/gpu/strategies/tiled.hpp"

namespace weft::gpu {

/// Every thread of a block has a tile of results of its own, and all of k.
Tiling tiling_of(const ir::Nest& nest, const SharedTilePlan& plan);

/// A thread's results are cut along n into strips of one run. The threads' first strips lie side by side,
/// then their second ones, so that a warp loads and stores neighbouring elements.
struct Strip {
  std::array<Value, 2> offset;  // of its first m and n in the block
  Expressions values;           // with the domain bound
};

/// Leaves the totals in the strips. `own` is the thread's number, and `first` the block's first m and n.
/// Every thread must take part.
void reduce_through_shared_tiles(KernelBuilder& b, const StagePlan& plan, const StageSite& site,
                                 const Value& own, const std::array<Value, 2>& first,
                                 std::deque<Strip>& strips);

}  // namespace weft::gpu
