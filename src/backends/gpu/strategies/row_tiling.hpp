// How threads share the rows of a row reduction.
//
// From its lowest bits up, a thread's number names one of some rows that lie side by side in memory, a share
// of the row's columns, and a further row.
#pragma once

#include "backends/gpu/strategies/row_code.hpp"

namespace weft::gpu {

struct RowTiling {
  int lanes = 1;  // neighbours in memory that a thread takes at once
  int side_by_side = 1, row_threads = 1, threads = block_threads;
  int cluster = 1;    // blocks that share their rows, each with `row_threads`
  int row_steps = 1;  // a thread's rows
  /// The columns that it has in registers at a time; with one turn, no more than it needs.
  int column_steps = 1;
  int64_t turns = 1;  // with several, each pass loops over the row and reads it again
  int blocks_at_once = 1;

  int rows_at_once() const { return threads / row_threads; }
  int cluster_threads() const { return row_threads * cluster; }
};

/// A task that `is_alone` in its kernel is free of `block_threads`, and may have clusters. It may count on
/// `processors` multiprocessors.
RowTiling choose_row_tiling(const RowCode& code, const compiler::RowShape& shape, const Target& target,
                            bool is_alone, int processors);

}  // namespace weft::gpu
