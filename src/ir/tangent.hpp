// Forward-mode differentiation of one nest, inside the IR.
#pragma once

#include <vector>

#include "ir/graph.hpp"

namespace weft::ir {

/// The graph from (the inputs, the one output, a tangent for each input that is `given`) to the output's
/// tangent, or to no_value if that is zero.
///
/// A tangent of zero hides an infinite slope. It can only meet one at a kink, such as a norm's at the origin.
Graph tangent_graph(const Operation& operation, const std::vector<bool>& given);

}  // namespace weft::ir
