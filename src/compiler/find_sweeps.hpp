// Finds the nodes that a GPU can run as sweeps: reductions along rows whose results are used along the same
// rows again, as in a softmax or a norm, with the elementwise work around them.
#pragma once

#include "compiler/backend.hpp"

namespace weft::compiler {

struct SweepMember {
  RowFrame frame;
  ir::ValueIds in_place;  // the inputs that it reads only at its own element or row
};
/// For each node.
using Sweeps = std::vector<std::optional<SweepMember>>;

/// Skips frames with too few rows to fill the card.
[[nodiscard]] Sweeps find_sweeps(const ir::Graph& graph, const Target& target);

}  // namespace weft::compiler
