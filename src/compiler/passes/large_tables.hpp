// Finds the expressions inside reductions that are worth storing, although their tables would outgrow the
// operands: those that a nest repeats, and those that several nests share, as a reduction's gradients do.
#pragma once

#include <optional>
#include <vector>

#include "compiler/passes/passes.hpp"

namespace weft::compiler {

struct TableReader {
  int node;
  ir::ExprId id;
  std::vector<int> loops;  // of its nest, for each axis of the table
};

class LargeTables {
 public:
  /// Nodes may be added to the graph or emptied meanwhile, but keep their places.
  LargeTables(const ir::Graph& graph, const BlockPolicy& policy);

  /// The readers of the table that saves most, none of which depends on another. Empty if no table pays. A
  /// node is given only once.
  std::vector<TableReader> take_best();

 private:
  struct Candidate {
    ir::ExprId id;
    ir::LoopSet loops;
    uint64_t key;
    double cost;      // of one element
    double saved;     // the part of that which the nest needs for nothing else
    double repeats;   // how often the nest computes it
    int64_t longest;  // of its reductions, or 0
  };

  struct Table {
    std::vector<TableReader> readers;
    double gain = 0;
  };

  Table table_with(int node, const Candidate& candidate) const;
  static std::vector<Candidate> candidates_in(const ir::Node& node);
  std::optional<TableReader> same_table(const TableReader& first, int node, const Candidate& candidate) const;
  bool depends_on(int later, int earlier) const;

  const ir::Graph& graph_;
  BlockPolicy policy_;
  std::vector<std::vector<Candidate>> candidates_;  // for each node
};

}  // namespace weft::compiler
