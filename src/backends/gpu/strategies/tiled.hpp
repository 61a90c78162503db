// The strategy for any nest: each thread computes a tile of results in registers, as a Tiling says.
#pragma once

#include "backends/gpu/kernel/epilogue.hpp"
#include "backends/gpu/schedule/shared_tile_plan.hpp"
#include "backends/gpu/strategies/tiling.hpp"

namespace weft::gpu {

/// What was decided for one stage.
struct StagePlan {
  ir::OperationPtr operation;
  /// If not 0, the block takes this many rows.
  int64_t rows_per_block = 0;
  /// Whether the task's blocks share the stage. Otherwise each block does all of it.
  bool on_grid = false;
  /// Instead of a tiling, thread i does all of row i. Such stages follow each other with no barrier.
  bool thread_per_row = false;
  Tiling tiling;
  std::optional<SharedTilePlan> shared_tiles;  // if its reduction passes through shared memory

  /// Of shared memory. A stage that needs any uses every thread, and barriers.
  int64_t scratch_bytes() const;
};

/// Where a stage runs.
struct StageSite {
  std::vector<Buffer> inputs;
  std::vector<std::vector<Buffer>> outputs;  // each may be stored in two places
  Value block;                               // its number within the task
  Value row_begin, row_end;
  int64_t scratch_offset = 0;
  int first_thread = 0;  // so that small stages can run on different warps at once
};

void build_tiled(KernelBuilder& b, const StagePlan& plan, const StageSite& site);

}  // namespace weft::gpu
