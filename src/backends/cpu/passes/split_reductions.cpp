#include "compiler/passes/split_reductions.hpp"

#include <algorithm>
#include <utility>

#include "backends/cpu/passes/passes.hpp"
#include "ir/analysis.hpp"

namespace weft::cpu {
namespace {

using namespace ir;
using namespace compiler;

// The same on any number of threads, so that the sum is too. Uneven parts would cost a CPU its vector loads.
int64_t parts_for_threads(int64_t results, int64_t steps, int64_t extent) {
  constexpr int64_t most_results = 64, most_parts = 64, least_in_part = 65536;
  const int64_t wanted = std::min(most_parts, results * steps / least_in_part);
  return results <= most_results && wanted >= 4 && extent % part_count(extent, wanted) == 0 ? wanted : 1;
}

compiler::Split choose_split(const Operation& operation, ExprId id) {
  const Nest& nest = *operation.nest();
  const Reduction& reduction = nest.reduction_at(id);
  const int longest = longest_loop(nest, id);
  const int64_t wanted = parts_for_threads(element_count(nest.domain()), points(nest, loops_of(reduction)),
                                           nest.extents[longest]);
  const int64_t parts = wanted > 1 ? part_count(nest.extents[longest], wanted) : 1;
  // Long runs are read fastest, and a sum for each sample can join the chain that makes the sample.
  constexpr int64_t most_samples = 256;
  const int64_t samples = nest.extents[reduction.loops[0]];
  if (parts > 1 && reduction.loops.size() > 1 && samples >= 4 && samples <= most_samples)
    return {reduction.loops[0], samples};
  return {longest, parts};
}

}  // namespace

Graph split_reductions(Graph graph, const Bidder& bidder) {
  for (Node& node : std::exchange(graph.nodes, {})) add_split(graph, std::move(node), bidder, choose_split);
  return graph;
}

}  // namespace weft::cpu
