// Turns scheduled nodes into kernels, and plans their memory by liveness.
#pragma once

#include <functional>

#include "compiler/backend.hpp"
#include "compiler/schedule.hpp"

namespace weft::compiler {

/// `compile_body` gives the program of a loop's body, whose launches are then repeated. A loop that
/// the back end bids for is one kernel.
[[nodiscard]] Program lower(const OrderedGraph& ordered, const std::vector<Group>& groups,
                            const Target& target,
                            const std::function<Program(const ir::Graph&)>& compile_body);

}  // namespace weft::compiler
