// Decides which nodes write Variables in place, and what they must wait for.
#pragma once

#include <vector>

#include <algorithm>

#include "compiler/bidder.hpp"
#include "ir/graph.hpp"

namespace weft::compiler {

/// The inputs for which a graph's last outputs are new values.
struct Updates {
  std::vector<int> inputs;
  bool are_carries = false;  // of a loop, and so of no use after an error
};

struct OrderedGraph {
  /// Each output is a different value that a node computes. The nodes are in an order that can be run.
  ir::Graph graph;
  /// For each node, those that must have ended before it starts, though it does not read their results.
  std::vector<std::vector<int>> after;
  /// For each value, the one in whose memory it lies: the input that it overwrites, the last of a run of
  /// `calls::UpdateRows` that starts from it, or itself.
  ir::ValueIds home;
  size_t updates = 0;  // how many of the last outputs overwrite inputs

  bool overwrites_input(ir::ValueId value) const {
    return home[value] != value && std::ranges::count(graph.inputs, home[value]) > 0;
  }
};

/// An input is overwritten after its last reader and, unless it is a carry, after every check, so that a bad
/// index changes nothing. Where the node that computes the new value cannot wait for those, a copy does. So
/// it does for a value of up to `free_copy` elements whose readers the wait would hold up. Likewise a
/// `calls::UpdateRows` overwrites its matrix, or else a copy.
[[nodiscard]] OrderedGraph order_updates(ir::Graph graph, const Updates& updates, const Bidder& bidder,
                                         int64_t free_copy);

}  // namespace weft::compiler
