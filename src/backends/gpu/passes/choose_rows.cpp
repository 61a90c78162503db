#include <algorithm>
#include <map>
#include <utility>

#include "backends/gpu/passes/passes.hpp"
#include "compiler/passes/axis_order.hpp"
#include "compiler/passes/passes.hpp"
#include "compiler/passes/rewrite.hpp"

namespace weft::gpu {

using namespace ir;
using namespace compiler;

Shape other_row_counts(const Graph& graph) {
  // With more work than this, launches are not what takes the time.
  constexpr double most_work = 1 << 25;
  constexpr int least_nests = 4;
  constexpr size_t most_tried = 3;
  std::map<int64_t, int> nests;
  double total = 0;
  for (const Node& node : graph.nodes) {
    total += work(*node.operation);
    const Nest* nest = node.operation->nest();
    for (int loop = 1; nest != nullptr && loop < nest->rank; ++loop) ++nests[nest->extents[loop]];
  }
  Shape counts;
  for (const auto& [extent, count] : nests) {
    if (count >= least_nests && total <= most_work) counts.push_back(extent);
  }
  std::ranges::stable_sort(counts, std::greater(), [&](int64_t extent) { return nests[extent]; });
  counts.resize(std::min(counts.size(), most_tried));
  return counts;
}

Graph lead_with_rows(Graph graph, int64_t rows, const Bidder& bidder) {
  const std::vector<bool> is_output = output_flags(graph);
  for (Node& node : std::exchange(graph.nodes, {})) {
    const Nest* nest = node.operation->nest();
    const bool may_turn = nest != nullptr &&
                          std::ranges::none_of(node.outputs, [&](ValueId value) { return is_output[value]; });
    const auto loop = may_turn ? std::ranges::find(nest->domain(), rows) - nest->domain().begin() : 0;
    if (loop > 0 && loop < nest->rank) {
      add_in_order(graph, node,
                   with_axis_first({nest->domain().begin(), nest->domain().end()}, static_cast<int>(loop)));
    } else {
      graph.nodes.push_back(std::move(node));
    }
  }
  return simplify(absorb_views_and_gathers(std::move(graph), bidder));
}

}  // namespace weft::gpu
