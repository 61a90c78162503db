// How the threads of a block share a nest, chosen by a model of the time that it takes.
//
// The domain is seen as (rest, m, n), and the outer reduction has one loop k that threads can split. A thread
// computes a tile of m by n results in registers. From its lowest bits up, a thread's number names a lane of
// k, a tile along n, a tile along m, a point of the rest, and a group. The groups split k too, or else
// another loop of the reduction.
#pragma once

#include "backends/gpu/kernel/expressions.hpp"

namespace weft::gpu {

struct Tiling {
  TileShape tile;  // m, n and k
  int lanes_k = 1, threads_n = 1, threads_m = 1, threads_rest = 1, groups_k = 1;
  int group_loop = -1;    // if the groups do not split k
  bool shuffles = false;  // the lanes of k add up their totals among themselves
  int unroll = 1;
  int64_t blocks_n = 1, blocks_m = 1, blocks_rest = 1;
  TileCosts counts;
  double cycles = 0;
  double fetched_bytes = 0;  // from the device's memory, by one block

  int threads() const { return lanes_k * threads_n * threads_m * threads_rest * groups_k; }
  int threads_along_k() const { return group_loop < 0 ? lanes_k * groups_k : lanes_k; }
  int64_t blocks() const { return blocks_n * blocks_m * blocks_rest; }
  int results() const { return threads_n * threads_m * threads_rest * tile[0].steps * tile[1].steps; }
  /// How many totals of each result are combined in shared memory; 1 if none are.
  int partials() const { return shuffles ? groups_k : groups_k * lanes_k; }
};

struct Workload {
  const ir::Operation& operation;
  const std::vector<Buffer>& inputs;
  const Target& target;
  /// If not 0, the first loop runs over only this many rows, a power of two.
  int64_t rows_per_block = 0;
  /// How many multiprocessors it may count on; 0 if one block does it all.
  int processors = 0;
  int64_t scratch_bytes = INT64_MAX;  // of shared memory, in which partial totals may be combined
};

/// Of one partial result of the outer reduction, with all the values that it carries.
int64_t total_bytes(const ir::Nest& nest);

Tiling choose_tiling(const Workload& workload);

}  // namespace weft::gpu
