#include <algorithm>
#include <map>

#include "backends/cpu/passes/passes.hpp"
#include "backends/cpu/run/routine.hpp"
#include "compiler/passes/axis_order.hpp"
#include "compiler/passes/passes.hpp"
#include "compiler/passes/rewrite.hpp"
#include "ir/contraction.hpp"
#include "ir/tabulate.hpp"

namespace weft::cpu {
namespace {

using namespace ir;
using namespace compiler;

constexpr int64_t least_reuse = 64;
constexpr double least_gain = 1.2;

// The reads that are used many times over, and whose elements lie apart along `loop`.
std::vector<ExprId> worth_packing(const Operation& operation, int loop) {
  const Nest& nest = *operation.nest();
  const std::vector<LoopSet> free = free_loops(nest);
  const std::vector<LoopSet> scope = scopes(nest);
  std::vector<ExprId> reads;
  for (ExprId id = 0; id < std::ssize(nest.code); ++id) {
    if (nest.code[id].op == Op::read && std::abs(strided_address(nest, nest.read_at(id)).strides[loop]) > 1 &&
        points(nest, scope[id] & ~free[id]) >= least_reuse &&
        points(nest, free[id]) <= largest_table(operation)) {
      reads.push_back(id);
    }
  }
  return reads;
}

// A copy of each of those reads with `loop` innermost, and then the node that reads the copies.
std::vector<Node> packed(Graph& graph, const Node& node, const std::vector<ExprId>& reads, int loop) {
  const Nest& nest = *node.operation->nest();
  const std::vector<LoopSet> free = free_loops(nest);
  std::vector<Node> nodes;
  std::vector<TableRead> tables;
  for (const ExprId read : reads) {
    Node& copy = nodes.emplace_back(table_of(node, read, free[read], loop));
    const Type& type = copy.operation->outputs[0];
    tables.push_back({read, free[read], copy.outputs.emplace_back(graph.add_value(type)), type, loop});
  }
  nodes.push_back(with_tables(node, tables));
  return nodes;
}

std::vector<Node> fastest_way(Graph& graph, const Node& node, const Target& target) {
  std::vector<Node> best{node};
  const Nest* nest = node.operation->nest();
  if (nest == nullptr || nest->reductions.empty() || match_contraction(*nest)) return best;
  std::optional<double> to_beat;
  for (int loop = 0; loop < std::ssize(nest->extents); ++loop) {
    const std::vector<ExprId> reads = worth_packing(*node.operation, loop);
    if (reads.empty()) continue;
    if (!to_beat) to_beat = estimate_cycles(node.operation, target) / least_gain;
    std::vector<Node> way = packed(graph, node, reads, loop);
    double cycles = 0;
    for (const Node& part : way) cycles += estimate_cycles(part.operation, target);
    if (cycles >= *to_beat) continue;
    to_beat = cycles;
    best = std::move(way);
  }
  return best;
}

// The node with its reads of `value` turned to `copy`, which holds it in that order.
Node reading_copy(const Node& node, ValueId value, ValueId copy, const AxisOrder& order, DType dtype) {
  NestRewriter rewriter(node);
  const Copier::ReadRule plain = same_reads(rewriter.builder(), node);
  return rewriter.finish([&](const Read& read, const Exprs& subscripts) {
    const Expr element = node.inputs[read.input] == value
                             ? read_in_order(rewriter.builder(), read, subscripts, order, copy, dtype)
                             : Expr();
    return element ? element : plain(read, subscripts);
  });
}

// One transposed copy of a narrow matrix, for those of its readers that are faster with it.
void share_transpose(Graph& graph, ValueId value, const std::vector<int>& readers, const Target& target,
                     const Bidder& bidder) {
  const Type type = graph.values[value];
  if (readers.size() < 2 || type.shape.size() != 2 || type.shape[1] < 2 ||
      type.shape[1] >= target.vector_lanes || type.shape[0] < 2 * target.vector_lanes) {
    return;
  }
  const AxisOrder order = with_axis_first(type.shape, 1);
  Node copy = copy_in_order(value, type, order);
  copy.outputs = {graph.add_value(copy.operation->outputs[0])};
  std::map<int, Node> faster;
  double gain = 0;
  for (const int reader : readers) {
    const Node& node = graph.nodes[reader];
    if (node.operation->nest() == nullptr || bidder.bids(*node.operation)) continue;
    Node after = reading_copy(node, value, copy.outputs[0], order, type.dtype);
    const double saved = estimate_cycles(node.operation, target) - estimate_cycles(after.operation, target);
    if (saved <= 0) continue;
    gain += saved;
    faster.emplace(reader, std::move(after));
  }
  if (gain < least_gain * estimate_cycles(copy.operation, target)) return;
  for (auto& [reader, after] : faster) graph.nodes[reader] = std::move(after);
  graph.set_origin(copy.outputs[0], graph.origin_of(value));
  graph.nodes.push_back(std::move(copy));
}

}  // namespace

Graph pack_operands(Graph graph, const Target& target, const Bidder& bidder) {
  const std::vector<std::vector<int>> readers = consumers(graph);
  const size_t count = graph.nodes.size();
  for (const ValueId input : graph.inputs) share_transpose(graph, input, readers[input], target, bidder);
  if (graph.nodes.size() > count) restore_order(graph);
  std::vector<Node> nodes;
  nodes.swap(graph.nodes);
  for (const Node& node : nodes)
    std::ranges::move(fastest_way(graph, node, target), std::back_inserter(graph.nodes));
  return graph;
}

}  // namespace weft::cpu
