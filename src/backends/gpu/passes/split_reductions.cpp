#include "compiler/passes/split_reductions.hpp"

#include <algorithm>
#include <utility>

#include "backends/gpu/kernel/expressions.hpp"
#include "backends/gpu/passes/passes.hpp"
#include "backends/gpu/schedule/find_row_reductions.hpp"
#include "backends/gpu/schedule/shared_tile_plan.hpp"
#include "ir/contraction.hpp"
#include "ir/traffic.hpp"

namespace weft::gpu {
namespace {

using namespace ir;
using namespace compiler;

// A block can take this many neighbouring results at once.
constexpr int64_t results_per_block = 8;

int64_t parts_for_blocks(int64_t results, int64_t steps, const Target& target) {
  const auto steps_per_launch =
      std::max<int64_t>(static_cast<int64_t>(target.costs.launch_steps), 4 * results_per_block);
  const int64_t per_block = std::min(results, results_per_block);
  if (steps <= steps_per_launch / per_block) return 1;
  return std::min(int64_t{4} * target.processors * per_block / results,
                  steps / (steps_per_launch / 4 / per_block));
}

// Sums down the columns of a large array want a few blocks on every multiprocessor, each with a piece of a
// row that is long enough for the memory. Otherwise 0.
int64_t parts_for_columns(const Operation& operation, int64_t steps, int blocks) {
  constexpr int64_t least_steps = 64;
  const Nest& nest = *operation.nest();
  const ExprId id = streamed_read(operation);
  if (id == no_expr || nest.rank == 0) return 0;
  const int64_t row = element_count(nest.domain().last(streamed_loops(operation, id)));
  if (row == 1) return 0;
  const int64_t pieces = element_count(nest.domain()) / row * ceil_div(row, columns_per_block);
  return std::max<int64_t>(std::min(2 * blocks / pieces, steps / least_steps), 1);
}

// A vector times a matrix of a few megabytes. Blocks that take a sector of each row get through it in less
// than the time of a second launch, if they are enough to draw on most of the card.
bool suits_narrow_blocks(const Operation& operation, const Target& target) {
  constexpr double sector_bytes = 32, slowdown = 1.6;
  const Nest& nest = *operation.nest();
  const ExprId id = streamed_read(operation);
  const int64_t results = element_count(nest.domain());
  if (id == no_expr || !match_contraction(nest) || results >= columns_per_block * (target.processors / 4))
    return false;
  const Type& matrix = operation.inputs[nest.read_at(id).input];
  const double cycles = static_cast<double>(matrix.bytes()) / target.costs.bandwidth,
               blocks = static_cast<double>(results * itemsize(matrix.dtype)) / sector_bytes;
  return slowdown * cycles / std::min<double>(blocks, target.processors) <
         cycles / target.processors + target.costs.launch_cycles;
}

// A short loop of a large reduction that lies within the columns, as a group's channels do. Its steps get
// sums of their own first, so that threads can take neighbouring elements.
std::optional<Split> split_within_columns(const Operation& operation) {
  constexpr int64_t most_bytes = 128;
  const Nest& nest = *operation.nest();
  const ExprId id = streamed_read(operation);
  if (id == no_expr || nest.rank == 0 || nest.reductions[0].loops.size() < 2) return std::nullopt;
  const Shape strides = strided_address(nest, nest.read_at(id)).strides;
  for (const int loop : nest.reductions[0].loops) {
    const int64_t steps = nest.extents[loop];
    if (strides[loop] == 1 && strides[nest.rank - 1] == steps &&
        steps * itemsize(operation.inputs[nest.read_at(id).input].dtype) < most_bytes &&
        points(nest, loops_of(nest.reductions[0])) >= 64 * steps)
      return Split{loop, steps, true};
  }
  return std::nullopt;
}

// The longest, unless its parts would be short runs of memory and another loop can give as many.
int loop_to_cut(const Operation& operation, ExprId id, int64_t parts) {
  constexpr int64_t least_run = 256;
  const Nest& nest = *operation.nest();
  const int longest = longest_loop(nest, id);
  const ExprId read = streamed_read(operation);
  if (read == no_expr || strided_address(nest, nest.read_at(read)).strides[longest] != 1 ||
      nest.extents[longest] >= parts * least_run)
    return longest;
  const std::vector<int>& loops = nest.reduction_at(id).loops;
  const int other =
      std::ranges::max(loops, {}, [&](int loop) { return loop == longest ? 0 : nest.extents[loop]; });
  return 2 * nest.extents[other] >= parts ? other : longest;
}

Split choose_split(const Operation& operation, ExprId id, const Target& target) {
  const Nest& nest = *operation.nest();
  if (const auto split = split_within_columns(operation)) return *split;
  if (bound_of(nest) != no_expr) return {};
  if (const auto tiles = plan_shared_tiles(operation, target, true))
    return {longest_loop(nest, id), tiles->parts};
  const int64_t steps = points(nest, loops_of(nest.reduction_at(id)));
  int64_t wanted = parts_for_columns(operation, steps, target.processors);
  if (wanted > 0 && suits_narrow_blocks(operation, target)) return {};
  if (wanted == 0) wanted = parts_for_blocks(element_count(nest.domain()), steps, target);
  if (wanted < 4) return {};
  const int loop = loop_to_cut(operation, id, wanted);
  return {loop, part_count(nest.extents[loop], wanted)};
}

}  // namespace

Graph split_reductions(Graph graph, const Target& target, const Bidder& bidder) {
  const RowReductions members = find_row_reductions(graph, target, bidder);
  std::vector<Node> nodes = std::exchange(graph.nodes, {});
  for (size_t i = 0; i < nodes.size(); ++i) {
    add_split(graph, std::move(nodes[i]), bidder, [&](const Operation& operation, ExprId id) {
      return members[i] ? Split{longest_loop(*operation.nest(), id), members[i]->wanted_parts}
                        : choose_split(operation, id, target);
    });
  }
  return graph;
}

}  // namespace weft::gpu
