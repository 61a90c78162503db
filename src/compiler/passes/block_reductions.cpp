#include <algorithm>
#include <utility>

#include "compiler/passes/block_loop.hpp"
#include "compiler/passes/large_tables.hpp"
#include "compiler/passes/rewrite.hpp"

namespace weft::compiler {
namespace {

using namespace ir;

// select(m, 0, scale(p, q)) becomes scale(select(m, 0, p), q) where m and p depend on fewer loops, so that
// the mask can be part of a table. The gradient of an extreme has this form.
Node with_masks_in_factors(const Node& node) {
  const Nest& nest = *node.operation->nest();
  const std::vector<LoopSet> free = free_loops(nest);
  Nest changed = nest;
  for (ExprId id = 0; id < std::ssize(free); ++id) {
    const auto [op, dtype, args, payload] = nest.code[id];
    if (op != Op::select || nest.code[args[1]] != Instruction{Op::constant, dtype}) continue;
    const Instruction product = nest.code[args[2]];
    const auto uses_product = [&](const Instruction& user) {
      return std::ranges::count(user.args, args[2]) > 0;
    };
    if (product.op != Op::scale || (free[args[0]] | free[product.args[0]]) == free[id] ||
        std::ranges::count_if(nest.code, uses_product) > 1 || std::ranges::count(nest.results, args[2]) > 0)
      continue;
    changed.code[args[2]] = {op, dtype, {args[0], args[1], product.args[0]}};
    changed.code[id] = {Op::scale, dtype, {args[2], product.args[1], no_expr}};
  }
  if (changed == nest) return node;
  const Operation& operation = *node.operation;
  return NestRewriter(
             {make_operation(changed, operation.inputs, operation.outputs), node.inputs, node.outputs})
      .finish();
}

// The longest axis that every reader has in its domain or in its outer reduction.
std::optional<size_t> row_axis(const Graph& graph, const std::vector<TableReader>& readers) {
  std::optional<size_t> best;
  const TableReader& first = readers[0];
  const Shape& extents = graph.nodes[first.node].operation->nest()->extents;
  for (size_t axis = 0; axis < first.loops.size(); ++axis) {
    const auto has_rows = [&](const TableReader& reader) {
      return can_cut(*graph.nodes[reader.node].operation->nest(), reader.loops[axis]);
    };
    if (std::ranges::all_of(readers, has_rows) &&
        (!best || extents[first.loops[axis]] > extents[first.loops[*best]]))
      best = axis;
  }
  return best;
}

void add_blocked(Graph& graph, const std::vector<TableReader>& readers, size_t axis, int64_t table_elements) {
  std::vector<BlockedNest> parts;
  for (const auto& [node, id, loops] : readers) {
    BlockedNest& part = parts.emplace_back(BlockedNest{graph.nodes[node], id, loops});
    std::rotate(part.loops.begin(), part.loops.begin() + axis, part.loops.begin() + axis + 1);
  }
  std::ranges::stable_partition(parts, &BlockedNest::reduces_rows);
  const BlockedNest& first = parts[0];
  const int64_t extent = first.nest().extents[first.loops[0]];
  const int64_t row = points(first.nest(), free_loops(first.nest())[first.id]) / extent;
  // Where only a few rows would fit, the loop just cuts the nests, and its body is cut along another axis.
  constexpr int64_t unit = 64;
  const int64_t side = first.loops.size() == 2 ? 8 * unit : unit, fitting = table_elements / row;
  const bool stores_table = fitting >= unit || extent <= side;
  const int64_t rows = std::min(extent, !stores_table    ? side
                                        : fitting < unit ? fitting
                                                         : fitting / unit * unit);
  if (rows == 0) return;

  for (const TableReader& reader : readers) graph.nodes[reader.node] = {};
  for (Node& node : add_in_blocks(graph, parts, rows, stores_table)) graph.nodes.push_back(std::move(node));
}

}  // namespace

Graph block_reductions(Graph graph, const BlockPolicy& policy) {
  for (Node& node : graph.nodes) {
    const Nest* nest = node.operation->nest();
    if (nest != nullptr && nest->reductions.size() > 1) node = with_masks_in_factors(node);
  }
  LargeTables tables(graph, policy);
  const int64_t count = std::ssize(graph.nodes);
  for (std::vector<TableReader> readers; !(readers = tables.take_best()).empty();) {
    if (const std::optional<size_t> axis = row_axis(graph, readers))
      add_blocked(graph, readers, *axis, policy.table_elements);
  }
  if (std::ssize(graph.nodes) == count) return graph;
  restore_order(graph);
  return simplify(std::move(graph));
}

}  // namespace weft::compiler
