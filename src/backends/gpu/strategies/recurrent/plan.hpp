// How a cell is spread over a card.
//
// A cluster of blocks takes a few rows through all the steps. Each of its blocks has a share of the units,
// and keeps the weights of those units' columns in registers, and in shared memory what does not fit there.
#pragma once

#include <vector>

#include "backends/gpu/strategies/recurrent/cell.hpp"
#include "backends/gpu/target.hpp"

namespace weft::gpu {

/// A thread multiplies tiles of this many columns by as many steps of the sum.
inline constexpr int tile_side = 4;

struct LoopPlan {
  /// A thread has `tiles` tiles in the same columns, and `splits` threads share those columns' sums.
  struct Product {
    int columns = 0;  // of a block, with padding
    int splits = 1, tiles = 1;
    int kept = 0;                                   // tiles in registers
    int64_t factor = 0, partials = 0, spilled = 0;  // where they start in shared memory, in bytes
  };
  int cluster = 1;  // several blocks form a cluster
  int rows = 1;     // of a cluster
  int share = 0;    // units of a block
  int threads = 0;
  int first_multiplier = 0;  // the threads before it only evaluate the cell
  std::vector<Product> products;
  int64_t shared_bytes = 0;
  double cycles = 0;  // an estimate for the whole loop
};

/// Every way that fits, the fastest first. `largest_cluster` is 1 on a card without clusters.
std::vector<LoopPlan> plans_for(const Cell& cell, const Target& target, int largest_cluster);

/// The same estimate for launching the body's kernels step by step.
double cycles_as_launches(const Cell& cell, const Target& target, bool on_tensor_cores);

}  // namespace weft::gpu
