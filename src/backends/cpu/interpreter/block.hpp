// What the lanes of the interpreter's registers stand for.
#pragma once

#include <span>
#include <vector>

#include "core/type.hpp"
#include "ir/analysis.hpp"

namespace weft::cpu {

/// Which loop runs along the lanes, if any, and how many lanes the current block has. Each step of that loop
/// has one lane, or else a whole row: a lane for each point of the loops after it, whose extents are `row`.
struct Block {
  int loop = -1;
  int lanes = 0;
  std::span<const int64_t> row;

  int steps() const { return static_cast<int>(lanes / element_count(row)); }
  ir::LoopSet loops() const { return loop < 0 ? 0 : ((ir::LoopSet{2} << row.size()) - 1) << loop; }
  /// How far each lane is from the first, given a stride for each of the nest's loops.
  std::vector<int64_t> offsets(std::span<const int64_t> strides) const;
};

/// The lanes of the block, among those whose steps divide a stretch of the loop, that gets through it
/// soonest.
int block_lanes_within(int64_t stretch, int most_lanes, int row_lanes = 1);

}  // namespace weft::cpu
