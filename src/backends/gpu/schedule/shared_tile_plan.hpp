// Plans a large reduction over pairs as a GPU's matrix product is planned.
//
//   y[m,n] = sum(k: abs(a[m,k] - b[k,n]))
//
// What depends on k and on only one of m and n is a shared tile. A block keeps a few steps of each shared
// tile in shared memory, and each of its threads combines them into a tile of results in registers.
#pragma once

#include <array>
#include <optional>

#include "backends/gpu/target.hpp"
#include "ir/analysis.hpp"

namespace weft::gpu {

struct SharedTilePlan {
  /// A thread moves this many neighbouring elements of a shared tile at once.
  static constexpr int run = 4;

  struct Side {
    int loop = 0;
    std::vector<ir::ExprId> tiles;
    int threads = 1, steps = 1;  // along the loop: of a block, and of one thread

    int span() const { return threads * steps; }
    /// Of a step of k in shared memory. The padding spreads a transposing store over the banks.
    int pitch() const { return span() + run; }
  };
  std::array<Side, 2> sides;  // m, and n, which is the domain's last loop
  int k = 0;
  int depth = 0;             // the steps of k that are held at once
  int unroll = 1;            // divides depth
  int64_t shared_bytes = 0;  // for those steps and the next ones
  int64_t parts = 1;         // into which k should first be cut, so that the blocks fill the card
};

/// For a nest with its loops coalesced. Empty if it has another form, or is too small or thin to gain.
std::optional<SharedTilePlan> plan_shared_tiles(const ir::Operation& operation, const Target& target,
                                                bool may_split);

}  // namespace weft::gpu
