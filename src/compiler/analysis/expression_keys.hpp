#pragma once

#include <vector>

#include "ir/graph.hpp"

namespace weft::compiler {

/// A hash for each expression of a nest. Equal expressions of a graph have equal keys, whatever their loops
/// are called.
std::vector<uint64_t> expression_keys(const ir::Node& node);

}  // namespace weft::compiler
