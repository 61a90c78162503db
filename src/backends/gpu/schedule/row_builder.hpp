// Restates nests over the loops of one shape, so that their expressions can be compared and shared.
#pragma once

#include <functional>

#include "compiler/program/program.hpp"
#include "ir/builder.hpp"

namespace weft::gpu {

/// Whether the nest is elementwise over the shape's elements, or has a result for each of its rows and at
/// most one reduction, with as many steps as a row.
bool fits(const ir::Nest& nest, const compiler::RowShape& shape);

/// A column sum sums down the shape's columns, for each run of some rows. This gives their number, or 0 if
/// the nest is no column sum.
int64_t summed_rows(const ir::Nest& nest, const compiler::RowShape& shape);

/// The loops are `row`, `column` and `lane`. The last runs over `lanes` neighbours in memory: they are
/// columns if the shape's `inner` is 1, and otherwise rows. `lanes` must divide that axis.
class RowBuilder : public ir::Builder {
 public:
  RowBuilder(const compiler::RowShape& shape, int lanes);

  /// Gives the value of a read at a flat address, or an empty Expr to have it read from memory.
  using Known = std::function<ir::Expr(const ir::Read& read, const ir::Affine& address)>;
  /// The results of a node that fits, at the current element or row. For a column sum, its sum stands for
  /// the current element's term.
  ir::Exprs add(const ir::Node& node, const Known& known);

  /// Whether that address, in a value of `size` elements, is the current element or the current row.
  bool is_own(const ir::Affine& address, int64_t size);

  const ir::Expr row, column, lane;

 private:
  // Of a number in mixed radix, the highest first.
  struct Digit {
    ir::Expr index;
    int64_t extent;
  };
  using Digits = std::vector<Digit>;

  ir::Expr number(std::span<const Digit> digits);
  ir::Expr quotient(std::span<const Digit> digits, int64_t divisor);
  ir::Exprs indices_of(const ir::Nest& nest);
  ir::Expr divided(ir::Expr a, ir::Expr b);
  ir::Exprs spread(const Digits& digits, std::span<const int64_t> extents);

  compiler::RowShape shape_;
  Digits elements_, rows_, columns_;
};

/// The positions of the inputs that the node reads away from its own element or row.
std::vector<int> inputs_read_elsewhere(const ir::Node& node, const compiler::RowShape& shape);

}  // namespace weft::gpu
