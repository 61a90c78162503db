// Lifting a graph's constants into inputs, so that one program serves traces that differ only in those.
#pragma once

#include <vector>

#include "ir/graph.hpp"
#include "weft/tensor.hpp"

namespace weft::detail {

/// The constants that can be lifted, in a fixed order, with those of loops and calls. One that decides
/// where a nest reads is not among them.
std::vector<ir::Instruction> liftable_constants(const ir::Graph& graph);

/// Whether the graphs are the same, apart from the values of those constants.
bool same_but_for_constants(const ir::Graph& a, const ir::Graph& b);

/// The values of the constants that are `lifted`: a vector on the host for each type.
Tensors constant_tables(const std::vector<ir::Instruction>& constants, const std::vector<bool>& lifted);

/// The graph that reads those constants from their tables, which are its last inputs.
ir::Graph lift_constants(const ir::Graph& graph, const std::vector<bool>& lifted);

}  // namespace weft::detail
