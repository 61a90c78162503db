// How the interpreter runs a reduction over pairs: through a block of results, a slice of the depth at a
// time. The parts of the term that do not depend on both the row and the column are computed first, and
// packed.
#pragma once

#include <array>
#include <optional>

#include "backends/cpu/interpreter/lower.hpp"
#include "backends/cpu/simd/term_steps.hpp"

namespace weft::cpu {

struct PairPacking {
  int rows, columns, depth;        // loops
  int64_t slice;                   // at most a block's lanes
  std::vector<ir::ExprId> panels;  // for each block of columns; they do not depend on the row
  std::vector<ir::ExprId> sides;   // for each row, one after another from the packed entry
  int64_t row_bytes = 0;           // of those

  std::optional<ShortTerm> short_term;  // if one step can do a slice
  std::array<ir::ExprId, ShortTerm::places> operands{};
};

/// Nothing if a read of the term depends on all three loops, or if the rows would share no panel.
std::optional<PairPacking> plan_packing(const ir::Nest& nest, const LanePlanner& planner,
                                        ir::ExprId reduction, int rows, int columns);

/// Code that stores the reduction `options.given` at `options.given_at`, for the ranges of a block.
Code lower_pairs(const PlacedNest& placed, const PairPacking& packing, const LowerOptions& options,
                 Resources& resources);

}  // namespace weft::cpu
