#include <algorithm>
#include <utility>

#include "compiler/find_sweeps.hpp"
#include "compiler/panels.hpp"
#include "compiler/passes.hpp"
#include "compiler/rewrite.hpp"
#include "ir/traffic.hpp"

namespace weft::compiler {
namespace {

using namespace ir;

// One block gets through about this many steps of a reduction in the time of another launch.
constexpr int64_t steps_per_launch = 32768;
// A block can take this many neighbouring results at once.
constexpr int64_t results_per_block = 8;

// A number of parts near `wanted` that divides the extent, or else `wanted`.
int64_t part_count(int64_t extent, int64_t wanted) {
  for (int64_t parts = std::min(extent, 2 * wanted); parts > std::max<int64_t>(wanted / 2, 1); --parts) {
    if (extent % parts == 0 && (extent / parts % 4 == 0 || extent % 4 != 0)) return parts;
  }
  return std::min(extent, wanted);
}

int longest_loop(const Nest& nest, ExprId id) {
  return std::ranges::max(nest.reduction_at(id).loops, {}, [&](int loop) { return nest.extents[loop]; });
}

int64_t parts_for_blocks(int64_t results, int64_t steps, int blocks) {
  const int64_t per_block = std::min(results, results_per_block);
  if (steps <= steps_per_launch / per_block) return 1;
  return std::min(int64_t{4} * blocks * per_block / results, steps / (steps_per_launch / 4 / per_block));
}

// Sums down the columns of a large array want a few blocks on every multiprocessor, each with a piece of a
// row that is long enough for the memory. Otherwise 0.
int64_t parts_for_columns(const Operation& operation, int64_t steps, int blocks) {
  constexpr int64_t least_steps = 64;
  const Nest& nest = *operation.nest();
  const ExprId id = streamed_read(operation);
  if (id == no_expr || nest.rank == 0) return 0;
  const int64_t item = itemsize(operation.inputs[nest.read_at(id).input].dtype);
  const int64_t row = nest.domain().back();
  if (strided_address(nest, nest.read_at(id)).strides[nest.rank - 1] != 1 || row * item < least_streamed_row)
    return 0;
  const int64_t pieces = element_count(nest.domain()) / row * ceil_div(row, columns_per_block);
  return std::max<int64_t>(std::min(2 * blocks / pieces, steps / least_steps), 1);
}

// The same on any number of threads, so that the sum is too. Uneven parts would cost a CPU its vector loads.
int64_t parts_for_threads(int64_t results, int64_t steps, int64_t extent) {
  constexpr int64_t most_results = 64, most_parts = 64, least_in_part = 65536;
  const int64_t wanted = std::min(most_parts, results * steps / least_in_part);
  return results <= most_results && wanted >= 4 && extent % part_count(extent, wanted) == 0 ? wanted : 1;
}

// The reduction over each of at most `most` runs of one of its loops.
Node partial_node(const Node& node, ExprId id, int cut, int64_t most) {
  const Nest& nest = *node.operation->nest();
  const Reduction& reduction = nest.reduction_at(id);
  const int64_t extent = nest.extents[cut];
  const int64_t length = ceil_div(extent, most);
  const int64_t parts = ceil_div(extent, length);

  Builder builder;
  Exprs domain{builder.loop(parts)};
  Exprs indices = builder.loops(nest.domain());
  domain.insert(domain.end(), indices.begin(), indices.end());
  indices.resize(nest.extents.size());
  Exprs loops;
  for (const int loop : reduction.loops)
    loops.push_back(indices[loop] = builder.loop(loop == cut ? length : nest.extents[loop]));
  const Expr position = domain[0] * length + indices[cut];
  indices[cut] = apply(Op::min, position, builder.integer(extent - 1));
  const Expr body = Copier(builder, nest, indices, same_reads(builder, node))(nest.code[id].args[0]);
  const Expr nothing = builder.constant(identity(reduction.combine, body.dtype()), body.dtype());
  const Expr partial = builder.reduce(reduction.combine, loops, select(position < extent, body, nothing));
  Type type{body.dtype(), {parts}};
  type.shape.insert(type.shape.end(), nest.domain().begin(), nest.domain().end());
  return builder.finish(domain, {partial}, {type});
}

int64_t choose_parts(const Operation& operation, ExprId id, const Target& target) {
  if (const auto panels = plan_panels(operation, target, true)) return panels->parts;
  const Nest& nest = *operation.nest();
  const int64_t results = element_count(nest.domain());
  const int64_t steps = points(nest, loops_of(nest.reduction_at(id)));
  const int64_t extent = nest.extents[longest_loop(nest, id)];
  int64_t wanted = target.blocks > 0 ? parts_for_columns(operation, steps, target.blocks)
                                     : parts_for_threads(results, steps, extent);
  if (wanted == 0) wanted = parts_for_blocks(results, steps, target.blocks);
  return wanted >= 4 ? part_count(extent, wanted) : 1;
}

void add_split(Graph& graph, Node node, const Target& target, int64_t tally_parts) {
  const Nest* whole = node.operation->nest();
  if (whole != nullptr && !whole->reductions.empty() && !target.bids(*node.operation)) {
    const Node joined{coalesce_loops(node.operation), node.inputs, node.outputs};
    const Nest& nest = *joined.operation->nest();
    const ExprId id = outer_reductions(nest).at(0);
    const int64_t parts = tally_parts > 0 ? tally_parts : choose_parts(*joined.operation, id, target);
    if (parts > 1) {
      // A CPU reads long runs fastest, and a sum for each sample can join the chain that makes the sample.
      constexpr int64_t most_samples = 256;
      const std::vector<int>& loops = nest.reduction_at(id).loops;
      const int64_t samples = nest.extents[loops[0]];
      const bool by_samples =
          target.blocks == 0 && loops.size() > 1 && samples >= 4 && samples <= most_samples;
      Node partial = by_samples ? partial_node(joined, id, loops[0], samples)
                                : partial_node(joined, id, longest_loop(nest, id), parts);
      const Type type = partial.operation->outputs[0];
      const ValueId stored = graph.add(std::move(partial))[0];
      NestRewriter rewriter(joined);
      Builder& builder = rewriter.builder();
      Exprs subscripts = rewriter.domain();
      subscripts.insert(subscripts.begin(), builder.loop(type.shape[0]));
      const Expr total = builder.reduce(nest.reduction_at(id).combine, {subscripts[0]},
                                        builder.read(stored, type, subscripts));
      node = rewriter.finish({}, [&](ExprId other) { return other == id ? total : Expr{}; });
    }
  }
  graph.nodes.push_back(std::move(node));
}

}  // namespace

Graph split_reductions(Graph graph, const Target& target) {
  const Sweeps sweeps = find_sweeps(graph, target);
  std::vector<Node> nodes = std::exchange(graph.nodes, {});
  for (size_t i = 0; i < nodes.size(); ++i) {
    if (sweeps[i] && sweeps[i]->wanted_parts == 0) {
      graph.nodes.push_back(std::move(nodes[i]));
    } else {
      add_split(graph, std::move(nodes[i]), target, sweeps[i] ? sweeps[i]->wanted_parts : 0);
    }
  }
  return graph;
}

}  // namespace weft::compiler
