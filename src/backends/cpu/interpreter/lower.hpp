// Turns a nest into code for the interpreter.
//
// One loop at a time runs along the lanes, a block after another, or else several short rows do. Everything
// is computed in the outermost loop that allows it, short loops are unrolled, and a long sum is a tree of
// short ones, whose shape depends only on the nest and the SIMD target.
#pragma once

#include <vector>

#include "backends/cpu/interpreter/access.hpp"
#include "backends/cpu/interpreter/lanes.hpp"

namespace weft::cpu {

/// How a nest is cut into parts: as suits it best, or else into given stretches of one loop of its domain.
struct Split {
  int most_parts = 1;
  int loop = -1;
  int64_t step = 0;
};

/// A nest with the places of its arrays. An output that starts where an input does replaces it.
struct PlacedNest {
  ir::OperationPtr operation;
  std::vector<Operand> inputs, outputs;
  Split split;
  /// The cache is asked for a block of each, as a block of the results is stored.
  std::vector<Array> prefetched;
  bool is_in_chain = false;  // unlike `split`, whatever the number of threads

  const ir::Nest& nest() const { return *operation->nest(); }
};

struct LowerOptions {
  int lane_loop = -1;       // of the domain, unless it has none
  bool holds_rows = false;  // the loops after it are on the lanes too
  int block_lanes = 0;      // at most the planner's
  ir::LoopSet ranged = 0;   // loops of the domain that the caller restricts; the lanes' to whole blocks
  bool stores = true;       // without them, the code only makes the nest's checks
  ir::ExprId given = ir::no_expr;  // read from `given_at` instead of being computed
  Array given_at;
};

Code lower(const PlacedNest& placed, const LanePlanner& planner, const LowerOptions& options,
           Resources& resources);

}  // namespace weft::cpu
