// One tile of a product on tensor cores: where it lies, and its epilogue.
//
// Each warp turns its totals in shared memory, so that a lane has 8 neighbours, and the epilogue moves whole
// lines.
#pragma once

#include "backends/gpu/tiles/product.hpp"

namespace weft::gpu {

class ProductTile {
 public:
  ProductTile(KernelBuilder& b, const compiler::Stage& stage);

  /// Of the shared memory that the epilogue takes, from the start.
  static int64_t epilogue_bytes(int threads);

  const ProductForm& form() const { return form_; }
  const ir::Nest& nest() const { return nest_; }
  /// A side is that of the rows, or of the columns.
  int size(int side) const { return sizes_[side]; }
  int loop(int side) const { return side == 0 ? form_.m : form_.n; }
  int64_t extent(int side) const { return nest_.extents[loop(side)]; }
  int64_t depth() const { return nest_.extents[form_.k]; }
  Factor factor(int side) const { return {nodes_[0], form_.factors[side], form_.batch, loop(side), form_.k}; }
  int threads() const { return 2 * sizes_[0]; }
  int64_t count() const { return element_count(grid_); }

  /// What follows is about that one of the `count` tiles.
  void move_to(const Value& number);
  const Value& first(int side) const { return first_[side]; }
  const Values& batch() const { return batch_; }
  Expressions expressions(const TileShape& shape) const;
  /// `count` steps from `first` on, a multiple of that. Past the loop's end they repeat the last that fit.
  std::pair<Tiled, Values> steps_from(int loop, const Value& first, int count, int tile) const;

  /// `multiply` gives the totals. With `reads_early`, the epilogue's inputs are on their way meanwhile.
  void finish(const Matrices& m, bool reads_early, const std::function<Tile()>& multiply) const;

 private:
  /// What a warp finishes at once: the upper or the lower 8 of its rows, and 64 columns. A lane has 2 rows,
  /// 4 apart, of 8 columns.
  struct Piece {
    Value row, column;
    Values rows;
    Expressions values;
  };

  /// Among the tile's threads.
  Value member() const { return field(thread(), 1, threads()); }
  bool is_whole(int loop, int tile) const;
  Value has_row(const Piece& piece, int step) const;
  Value has_column(const Piece& piece, int step) const;
  int run() const { return extent(1) % 8 == 0 ? 8 : 1; }
  /// Those of the epilogue that need no total.
  std::vector<ir::ExprId> plain_reads() const;
  int pieces_ahead() const;
  /// It has loaded its `plain_reads`.
  Piece piece_at(int number) const;
  Tile turned(const Matrices& m, const Tile& totals, int number) const;
  void mend(Tile& totals, Expressions values) const;
  void store(Piece& piece, Tile totals) const;
  void sum_columns(std::span<Piece> pieces, const ir::Node& node) const;

  KernelBuilder& b_;
  const compiler::Stage& stage_;
  const std::vector<ir::Node>& nodes_;
  const ir::Nest& nest_;
  ProductForm form_;
  std::array<int, 2> sizes_;
  Shape grid_;
  std::vector<Buffer> inputs_;
  Values batch_;
  std::array<Value, 2> first_;
};

}  // namespace weft::gpu
