// Checks the promises that graph.hpp and nest.hpp make, so that a pass which breaks one is named at once.
#pragma once

#include <optional>
#include <string>

#include "ir/graph.hpp"

namespace weft::ir {

/// The first broken promise, if there is one. It looks into loops' bodies and calls' definitions.
std::optional<std::string> verify(const Graph& graph);

}  // namespace weft::ir
