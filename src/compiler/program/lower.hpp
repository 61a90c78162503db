// Turns scheduled nodes into launches, and plans their memory by liveness.
#pragma once

#include <functional>

#include "compiler/bidder.hpp"
#include "compiler/program/schedule.hpp"

namespace weft::compiler {

/// `compile_body` gives the program of a loop's body, as `append_loop` takes it. A loop that the back end
/// bids for is one launch.
[[nodiscard]] Program lower(const Schedule& schedule, const Bidder& bidder, int64_t largest_block,
                            const std::function<Program(const ir::Loop&)>& compile_body);

}  // namespace weft::compiler
