// The elementwise nests of a kernel over pairs, on a thread's fragment.
#pragma once

#include <map>
#include <span>

#include "backends/gpu/tiles/pair_masks.hpp"

namespace weft::gpu {

/// Where a thread is in the table.
struct PairPlace {
  Values batch;
  FragmentAxis rows;
};

/// What depends on the row alone is computed once. What depends on the column alone is computed by one
/// thread, a tile ahead, and passes through shared memory.
class PairTable {
 public:
  /// It takes its part of each stage's `column_value_bytes` from `used` on.
  PairTable(KernelBuilder& b, const PairsForm& form, const compiler::Stage& stage, size_t step,
            const PairPlace& place, int tile_columns, int64_t& used);
  PairTable(const PairTable&) = delete;
  PairTable& operator=(const PairTable&) = delete;

  /// With the rows bound.
  const Expressions& of_rows() const { return of_rows_; }

  /// Starts the loads for a tile's columns. The function finishes them, and stores at that byte.
  std::function<void(const Matrices&, const Value& start)> load_columns(const Value& first) const;
  /// Loads from arrays with an element for each pair, which should not wait for the products.
  void load_pairs(const FragmentAxis& columns);
  /// With all that is loaded. The masks are known to hide nothing.
  Expressions on_tile(const Matrices& matrices, const FragmentAxis& columns, const Value& start,
                      std::span<const PairMask> masks) const;

 private:
  Expressions fresh(const TileShape& shape) const;

  KernelBuilder& b_;
  const PairsForm& form_;
  size_t step_;
  const ir::Nest& nest_;
  const PairPlace& place_;
  int tile_columns_;
  std::vector<Buffer> inputs_;
  Expressions of_rows_;
  std::vector<std::pair<ir::ExprId, int64_t>> of_columns_;  // with their places in shared memory
  std::vector<ir::ExprId> column_reads_;
  std::map<ir::ExprId, Tile> pair_reads_;
};

}  // namespace weft::gpu
