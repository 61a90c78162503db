#include <algorithm>
#include <utility>

#include "backends/gpu/kernel/expressions.hpp"
#include "backends/gpu/passes/passes.hpp"
#include "backends/gpu/passes/tables.hpp"
#include "backends/gpu/schedule/shared_tile_plan.hpp"
#include "compiler/passes/passes.hpp"
#include "compiler/passes/rewrite.hpp"
#include "ir/traffic.hpp"

namespace weft::gpu {
namespace {

using namespace ir;
using namespace compiler;

// The copy costs a launch and a pass over the input.
constexpr int64_t least_steps = int64_t{1} << 27;
constexpr int64_t least_reads_per_element = 256;
constexpr int64_t least_lanes = 32;
// Shared tiles are transposed as they are fetched. A nest with a smaller input may join a row chain, which
// has none.
constexpr int64_t least_tile_elements = 65536;

std::vector<TableRead> add_copies(Graph& graph, const Node& node, const Target& target) {
  const Nest& nest = *node.operation->nest();
  const int last = nest.rank - 1;
  const LoopSet reduced = loops_of(nest.reduction_at(outer_reductions(nest).at(0)));
  const int64_t steps = points(nest, domain_loops(nest) | reduced);
  if (last < 0 || steps < least_steps || nest.extents[last] < least_lanes) return {};
  const std::vector<LoopSet> free = free_loops(nest);
  const bool has_tiles = plan_shared_tiles(*coalesce_loops(node.operation), target, true).has_value();
  std::vector<TableRead> copies;
  for (ExprId id = 0; id < std::ssize(nest.code); ++id) {
    if (nest.code[id].op != Op::read || (free[id] & reduced) == 0) continue;
    const Read& read = nest.read_at(id);
    const int64_t elements = points(nest, free[id]);
    if (has_tiles && elements >= least_tile_elements) continue;
    if (std::abs(strided_address(nest, read).strides[last]) < least_lanes ||
        elements > steps / least_reads_per_element || elements > element_count(read.view) ||
        is_half(node.operation->inputs[read.input].dtype)) {
      continue;
    }
    const ValueId copy = graph.add(table_of(node, id, free[id], last))[0];
    copies.push_back({id, free[id], copy, graph.values[copy], last});
  }
  return copies;
}

// A sum over segments whose rows lie down the columns of an input reads a copy in which they lie along.
Node with_rows_gathered(Graph& graph, const Node& node) {
  const Nest& nest = *node.operation->nest();
  const int64_t width = nest.extents[nest.rank - 1];
  const std::vector<LoopSet> free = free_loops(nest);
  NestRewriter rewriter(node);
  Builder& builder = rewriter.builder();
  return rewriter.finish([&](const Read& read, const Exprs& subscripts) {
    const Type& type = node.operation->inputs[read.input];
    const Strided address = strided_address(nest, read);
    const int64_t height = address.strides[nest.rank - 1];
    const auto follows_column = [&](const Affine::Term& term) {
      return (free[term.expr] & only_loop(nest.rank - 1)) != 0;
    };
    if (read.padded || address.indirect.empty() || std::ranges::any_of(address.indirect, follows_column) ||
        height < least_lanes || height * width != type.size() || !is_large(type))
      return same_reads(builder, node)(read, subscripts);
    TableBuilder copy(graph, {height, width});
    const ValueId rows = copy.store(
        copy.at(node.inputs[read.input], {copy.i[1], copy.i[0]}, {Shape{width, height}}), type.dtype);
    const Shape strides = row_major_strides(read.view);
    const Expr column = rewriter.domain().back();
    Affine row = builder.to_affine(column * -height);
    for (size_t axis = 0; axis < strides.size(); ++axis)
      row.add(builder.to_affine(subscripts[axis]), strides[axis]);
    return builder.read(rows, graph.values[rows], {builder.from_affine(row), column});
  });
}

}  // namespace

Graph transpose_inputs(Graph graph, const Target& target, const Bidder& bidder) {
  for (Node& node : std::exchange(graph.nodes, {})) {
    const Nest* nest = node.operation->nest();
    if (nest != nullptr && nest->rank > 1 && nest->extents[nest->rank - 1] >= least_lanes &&
        bound_of(*nest) != no_expr) {
      node = with_rows_gathered(graph, node);
    } else if (nest != nullptr && !nest->reductions.empty() && !bidder.bids(*node.operation)) {
      if (const auto copies = add_copies(graph, node, target); !copies.empty())
        node = with_tables(node, copies);
    }
    graph.nodes.push_back(std::move(node));
  }
  return graph;
}

}  // namespace weft::gpu
