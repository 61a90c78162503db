// Writes the code of one stage.
#pragma once

#include "backends/gpu/schedule/shared_tiles.hpp"
#include "backends/gpu/tiling.hpp"

namespace weft::gpu {

struct StagePlan {
  ir::OperationPtr operation;
  std::vector<Storage> inputs;
  std::vector<std::vector<Storage>> outputs;  // each may be stored in two places
  /// If not 0, the block takes this many rows, from `row_begin` to `row_end`.
  int64_t rows_per_block = 0;
  /// Whether the task's blocks, numbered by `block`, share the stage. Otherwise each block does all of it.
  bool on_grid = false;
  /// Instead of a tiling, thread i does all of row i. Such stages follow each other with no barrier.
  bool thread_per_row = false;
  Tiling tiling;
  std::optional<PanelPlan> panels;  // if its reduction passes through shared memory
  int64_t scratch_offset = 0;       // in shared memory

  /// Of shared memory at `scratch_offset`. A stage that needs any uses every thread, and barriers.
  int64_t scratch_bytes() const;
};

/// The stage's threads start at `first_thread`, so that small stages can run on different warps at once.
void write_nest(Writer& out, const StagePlan& plan, int first_thread);

}  // namespace weft::gpu
