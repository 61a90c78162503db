// Sorts and running sums as the calls that a GPU has strategies for.
#pragma once

#include "backends/gpu/target.hpp"
#include "ir/graph.hpp"

namespace weft::gpu {

/// Whether a call is large enough to gain from a strategy. A small one's definition can share a launch.
bool has_strategy(const ir::Operation& call, const Target& target);

struct Sorted {
  ir::ValueId order;
  ir::ValueId keys = ir::no_value;  // if the last pass has them at hand; both are then int32
};

/// Adds the positions that sort each row of `keys`, which is (rows, n). With `limit`, they are integers from
/// 0 up to that, and need fewer passes.
Sorted add_sort(ir::Graph& graph, ir::ValueId keys, const Type& type, bool descending,
                std::optional<int64_t> limit, const Target& target);

/// Adds the running sum along the middle axis of `type`. Lines that are too few to fill the card are cut into
/// parts, whose totals are summed first, so the order of the additions is fixed.
ir::ValueId add_running_sum(ir::Graph& graph, ir::ValueId x, const Type& type, bool reverse,
                            const Target& target);

/// Puts those in place of each sort and running sum.
[[nodiscard]] ir::Graph plan_sorts(ir::Graph graph, const Target& target);

}  // namespace weft::gpu
