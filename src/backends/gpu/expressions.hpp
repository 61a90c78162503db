// Writes a nest's expressions for every point of one thread's tile.
//
// A value is written once for each combination of the tiled loops that it depends on, outside every loop that
// it does not depend on. That alone gives a matrix product its reuse of registers.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "backends/gpu/writer.hpp"
#include "ir/analysis.hpp"

namespace weft::gpu {

/// A loop of which a thread takes several neighbouring steps at once.
struct Tiled {
  int loop = -1;
  int steps = 1;
  bool divides = true;  // its extent; otherwise the last step is repeated
};
using Tile = std::array<Tiled, 3>;
/// A step of each tiled loop.
using Point = std::array<int, 3>;

/// How many neighbouring steps of the loop one load can fetch.
int vector_width(const ir::Nest& nest, const std::vector<ir::LoopSet>& free, const ir::Read& read,
                 const Storage& storage, const Tiled& tiled);

class Expressions {
 public:
  Expressions(Writer& out, const ir::Nest& nest, const std::vector<Storage>& inputs, const Tile& tile);

  /// Names the loop's index at each of its steps in the tile.
  void bind(int loop, std::vector<std::string> indices);
  /// Writes all that `roots` use and that depends only on bound loops, unless it is written already.
  void write(const std::vector<ir::ExprId>& roots);

  /// Declares the reduction's running totals, which become its value.
  void start(ir::ExprId reduction);
  /// Opens a plain loop and binds it.
  void open_loop(int loop, int unroll = 0);
  /// Adds the body at the bound indices to the totals, where `condition` holds.
  void accumulate(ir::ExprId reduction, const std::string& condition = "");

  /// The points at which an expression has different values.
  std::vector<Point> points(ir::ExprId id) const;
  std::string& at(ir::ExprId id, const Point& point);
  const std::string& index(int loop, const Point& point) const;

 private:
  void write_one(ir::ExprId id);
  void write_read(ir::ExprId id);
  void write_reduction(ir::ExprId id);
  void add_term(const std::string& total, ir::ExprId term, const Point& point, const std::string& guards);
  bool is_rough_exp(ir::ExprId id) const;
  std::string affine_text(const ir::Affine& affine, const Point& point, std::string_view type);
  std::string narrow_division(ir::ExprId id, const std::array<std::string, 3>& arguments) const;
  bool depends(ir::ExprId id, int slot) const;

  Writer& out_;
  const ir::Nest& nest_;
  const std::vector<Storage>& inputs_;
  Tile tile_;
  std::vector<ir::LoopSet> free_;
  ir::LoopSet bound_ = 0;
  std::vector<std::vector<std::string>> indices_;
  std::vector<std::vector<std::string>> values_;  // empty until written
};

}  // namespace weft::gpu
