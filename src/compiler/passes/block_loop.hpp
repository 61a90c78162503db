// The loop that takes some nests through their rows a block at a time.
#pragma once

#include <vector>

#include "ir/analysis.hpp"

namespace weft::compiler {

/// A nest that reads a table, whose rows are steps of a loop of its domain or else of its reduction.
struct BlockedNest {
  ir::Node node;
  ir::ExprId id;           // that the table holds
  std::vector<int> loops;  // for each axis of the table, with the rows first
  bool is_kept = true;     // otherwise only later parts read its result

  const ir::Nest& nest() const { return *node.operation->nest(); }
  bool reduces_rows() const { return loops[0] >= nest().rank; }
  ir::ExprId total() const { return outer_reductions(nest()).at(0); }
  /// The loops of the domain, in the order in which a block's results are stored.
  std::vector<int> domain() const;
  /// The loop of another nest that takes that read of this one's result from row to row, if no other does.
  std::optional<int> loop_in(const ir::Nest& reader, const ir::Read& read) const;
  int64_t row_count() const { return nest().extents[loops[0]]; }
  /// In its result.
  int64_t row_stride() const { return row_major_strides(nest().domain())[loops[0]]; }
};

/// Whether the loop is one of the domain, or of the only outer reduction.
bool can_cut(const ir::Nest& nest, int loop);

/// Adds loops that run the parts in order, on so many rows at a time. A part may read the rows that an
/// earlier one has just made. Gives the nodes that take the place of those that are kept. With
/// `stores_table`, their common expression is computed once.
std::vector<ir::Node> add_in_blocks(ir::Graph& graph, const std::vector<BlockedNest>& parts, int64_t rows,
                                    bool stores_table);

}  // namespace weft::compiler
