// Finds reductions that could be taken in one pass.
#pragma once

#include <algorithm>
#include <functional>

#include "ir/graph.hpp"

namespace weft::gpu {

/// A few nodes from the first on that are alike and do not depend on each other. `is_alike` is asked about
/// each in turn, and only if it could join.
inline std::vector<int> group_from(const ir::Graph& graph, int first,
                                   const std::function<bool(const ir::Node&)>& is_alike) {
  // Each takes registers for a thread's whole tile, and shared memory for the block's.
  constexpr size_t most_joined = 4;
  constexpr int furthest = 64;
  std::vector<int> group;
  std::vector<bool> depends(graph.values.size());
  const int64_t end = std::min<int64_t>(std::ssize(graph.nodes), first + furthest);
  for (int i = first; i < end && group.size() < most_joined; ++i) {
    const ir::Node& node = graph.nodes[i];
    const bool waits = std::ranges::any_of(node.inputs, [&](ir::ValueId input) { return depends[input]; });
    const bool joins = !waits && is_alike(node);
    if (joins) group.push_back(i);
    for (const ir::ValueId output : node.outputs) depends[output] = waits || joins;
  }
  return group;
}

}  // namespace weft::gpu
