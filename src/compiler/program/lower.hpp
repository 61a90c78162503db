// Turns scheduled nodes into launches, and plans their memory by liveness.
#pragma once

#include <functional>

#include "compiler/pipeline.hpp"

namespace weft::compiler {

/// `compile_body` gives the program of a loop's body, as `append_loop` takes it. A loop that the back end
/// bids for is one launch.
[[nodiscard]] Program lower(const Schedule& schedule, const Pipeline& pipeline,
                            const std::function<Program(const ir::Loop&)>& compile_body);

}  // namespace weft::compiler
