// Finds the convolutions in a formula, so that they and their gradients reach the kernels that layers use.
#pragma once

#include "ir/graph.hpp"

namespace weft::notation {

/// The same function, with each large convolution as a named call between views.
ir::Graph with_convolutions(ir::Graph graph);

}  // namespace weft::notation
