// Evaluates a nest's expressions at every point of one thread's tile.
//
// A value is computed once for each combination of the tiled loops that it depends on, outside every loop
// that it does not depend on. That alone gives a matrix product its reuse of registers.
#pragma once

#include "backends/gpu/kernel/builder.hpp"
#include "ir/analysis.hpp"

namespace weft::gpu {

/// A loop of which a thread takes several neighbouring steps at once.
struct Tiled {
  int loop = -1;
  int steps = 1;
  bool divides = true;  // its extent; otherwise the last step is repeated
  int run = 0;          // if not 0, only so many steps at a time are neighbours
};
/// The loop along each axis of a tile.
using TileShape = std::array<Tiled, 3>;

/// How many neighbouring steps of the loop one load can fetch.
int vector_width(const ir::Nest& nest, const std::vector<ir::LoopSet>& free, const ir::Read& read,
                 const Buffer& buffer, const Tiled& tiled);

/// The indices of a tile's steps from `first` on. Where they do not divide the loop, they stop at its last.
Values tile_indices(KernelBuilder& b, const Tiled& tiled, const Value& first, const Value& end);

/// Where a nest's one reduction is `sum(k: select(k < bound, term, 0))`, or the like for an extreme, and the
/// term is found through data, as a segment's entries are: that bound, at which its loop can stop. Otherwise
/// no_expr.
ir::ExprId bound_of(const ir::Nest& nest);

/// The mean of those bounds, rounded up, if the first read in the sum takes each of its rows once. 1 without
/// a bound.
int64_t mean_segment(const ir::Nest& nest);

/// Over how many of the domain's last loops, one or two, that read of a large input runs through a row that
/// is long enough for the memory. Otherwise 0.
int streamed_loops(const ir::Operation& operation, ir::ExprId read);

class Expressions {
 public:
  Expressions(KernelBuilder& b, const ir::Nest& nest, const std::vector<Buffer>& inputs,
              const TileShape& shape);

  /// Gives the loop's index at each of its steps in the tile. Where those stop at its end, `unclamped` may
  /// serve all but addresses, so that the compiler still sees how the steps are related.
  void bind(int loop, Values indices, Values unclamped = {});
  /// Another way along an axis, whose loop is not bound yet.
  void retile(int axis, const Tiled& tiled) { shape_[axis] = tiled; }
  /// For values that tensor cores give or take. An exponential is then rough, and so is a tanh that is
  /// rounded to a half type at once.
  void serve_tensor_cores() { is_rough_ = true; }
  /// For a nest whose results are only terms of sums.
  void serve_sums() { stored_ = 0; }
  /// Runs `body` within plain loops, which are bound.
  void within(std::span<const int> loops, const KernelBuilder::Body& body, int unroll = 0);
  /// Computes all that `roots` use and that depends only on bound loops, unless it is computed already.
  void write(const std::vector<ir::ExprId>& roots);

  /// Declares the reduction's running totals, which become its value.
  void start(ir::ExprId reduction);
  Totals totals(ir::ExprId reduction) const;
  /// Takes those of another's `totals`, for a tile of the same shape, as the reduction's value.
  void set_totals(ir::ExprId reduction, const Values& totals);
  /// Adds the body at the bound indices to the totals, where `condition` holds.
  void accumulate(ir::ExprId reduction, const Value& condition = truth(true));
  /// Adds a term that is written already.
  void add_term(const Value& total, ir::ExprId term, const Point& point);

  /// An expression's values. Setting them takes the place of computing them.
  Tile& tile(ir::ExprId id);
  Value& at(ir::ExprId id, const Point& point) { return tile(id).values[tile(id).place(point)]; }
  /// The points at which an expression has different values.
  std::vector<Point> points(ir::ExprId id) const { return points_within(steps_of(id)); }
  const Value& index(int loop, const Point& point) const;

 private:
  Point steps_of(ir::ExprId id) const { return steps_along(free_[id]); }
  Point steps_along(ir::LoopSet loops) const;
  void start_by_rule(ir::ExprId reduction);
  void accumulate_by_rule(ir::ExprId reduction, const Value& condition);
  Value compute(ir::ExprId id, const Point& point);
  void write_neighbours(const std::vector<bool>& needed);
  void write_read(ir::ExprId id);
  void write_waves(ir::ExprId id);
  Shape distance_of(const ir::Read& read, const Point& point) const;
  bool is_rough_exp(ir::ExprId id) const;
  bool is_rough_tanh(ir::ExprId id) const;
  bool is_narrow_division(ir::ExprId id) const;
  bool is_narrow(ir::ExprId id) const;
  Value affine_value(const ir::Affine& affine, const Point& point, Scalar type);

  KernelBuilder& b_;
  const ir::Nest& nest_;
  const std::vector<Buffer>& inputs_;
  TileShape shape_;
  std::vector<ir::LoopSet> free_;
  ir::LoopSet bound_ = 0;
  ir::LoopSet stored_;  // what depends on no other loops lies outside every sum
  std::vector<Values> indices_, unclamped_;
  bool is_rough_ = false;
  std::vector<Tile> tiles_;  // without values until computed
  Values carried_;           // all the totals of a reduction with a rule
};

}  // namespace weft::gpu
