// Who computes and who reads each value of a graph.
#pragma once

#include <vector>

#include "ir/graph.hpp"

namespace weft::compiler {

inline constexpr int no_node = -1;

/// For each value, the node that computes it, or no_node.
std::vector<int> producers(const ir::Graph& graph);
/// For each value, the nodes that read it, each once.
std::vector<std::vector<int>> consumers(const ir::Graph& graph);
std::vector<bool> output_flags(const ir::Graph& graph);

/// An order in which each item follows those it waits for, and otherwise keeps its place.
std::vector<int> dependency_order(const std::vector<std::vector<int>>& waits_for);

/// Puts the nodes back in order after a pass has moved work between them, and drops those that it emptied.
void restore_order(ir::Graph& graph);

/// The results of these nodes, which are sorted, that no other node reads and that are no outputs.
ir::ValueIds internal_values(const ir::Graph& graph, const std::vector<std::vector<int>>& readers,
                             const std::vector<int>& nodes);

}  // namespace weft::compiler
