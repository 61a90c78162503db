// How threads share the rows of a sweep.
//
// From its lowest bits up, a thread's number names one of some rows that lie side by side in memory, a share
// of the row's columns, and a further row.
#pragma once

#include "backends/gpu/sweep_code.hpp"

namespace weft::gpu {

struct SweepTiling {
  int lanes = 1;  // neighbours in memory that a thread takes at once
  int side_by_side = 1, row_threads = 1, threads = block_threads;
  int team = 1;       // blocks that share their rows, each with `row_threads`
  int row_steps = 1;  // a thread's rows
  int column_steps =
      1;              // the columns that it has in registers at a time; with one turn, no more than it needs
  int64_t turns = 1;  // with several, each pass loops over the row and reads it again
  int blocks_at_once = 1;

  int rows_at_once() const { return threads / row_threads; }
  int team_threads() const { return row_threads * team; }
};

/// `may_size_blocks` frees it from `block_threads`, and allows teams. It may count on `processors`
/// multiprocessors.
SweepTiling choose_sweep_tiling(const SweepCode& code, const compiler::RowShape& frame, bool may_size_blocks,
                                int processors, int largest_cluster);

}  // namespace weft::gpu
