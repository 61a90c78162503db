// The loop that takes some nests through their rows a block at a time, for block_reductions.
#pragma once

#include <vector>

#include "ir/analysis.hpp"

namespace weft::compiler {

/// A nest that reads a table, whose rows are steps of a loop of its domain or else of its reduction.
struct BlockedNest {
  ir::Node node;
  ir::ExprId id;           // that the table holds
  std::vector<int> loops;  // for each axis of the table, with the rows first

  const ir::Nest& nest() const { return *node.operation->nest(); }
  bool reduces_rows() const { return loops[0] >= nest().rank; }
  ir::ExprId total() const { return outer_reductions(nest()).at(0); }
  /// The loops of the domain, in the order in which a block's results are stored.
  std::vector<int> domain() const;
};

struct RowBlocks {
  int64_t first_row, count, rows;
};

/// Gives a value for each nest. Those that reduce the rows come first, and combine their totals with
/// `carries`. The others stack their results. Without `stores_table`, each computes the table's elements
/// itself.
ir::ValueIds add_block_loop(ir::Graph& graph, RowBlocks blocks, const std::vector<BlockedNest>& parts,
                            const ir::ValueIds& carries, bool stores_table);

}  // namespace weft::compiler
