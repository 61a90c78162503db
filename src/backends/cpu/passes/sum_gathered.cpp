#include <algorithm>
#include <set>
#include <utility>

#include "backends/cpu/passes/passes.hpp"
#include "compiler/passes/inline_producers.hpp"
#include "compiler/passes/passes.hpp"
#include "compiler/passes/rewrite.hpp"

namespace weft::cpu {
namespace {

using namespace ir;
using namespace compiler;

// What names the row, if the expression reads whole rows of a table, one at each step of the first loop.
ExprId row_source(const Operation& operation, ExprId id, const std::vector<LoopSet>& free) {
  const Nest& nest = *operation.nest();
  if (nest.code[id].op != Op::read) return no_expr;
  const Read& read = nest.read_at(id);
  const Strided address = strided_address(nest, read);
  Shape along_row = row_major_strides(nest.domain());
  const int64_t width = std::exchange(along_row[0], 0);
  const bool fits = !read.padded && address.offset == 0 && address.strides == along_row &&
                    address.indirect.size() == 1 && address.indirect[0].coefficient == width &&
                    free[address.indirect[0].expr] == only_loop(0) &&
                    operation.inputs[read.input].dtype == operation.outputs[0].dtype;
  return fits ? address.indirect[0].expr : no_expr;
}

// Adds the call in place of the scatter-add, and its tables, if the updates have that form.
bool add_gathered_sum(Graph& graph, const Node& scatter, const Node& updates) {
  const Nest& nest = *updates.operation->nest();
  if (nest.rank == 0 || nest.extents[0] != scatter.operation->inputs[0].size()) return false;
  const std::vector<LoopSet> free = free_loops(nest);
  const Instruction& top = nest.code[nest.results[0]];
  ExprId row = nest.results[0], factor = no_expr;
  if (top.op == Op::mul || top.op == Op::scale) {
    const int side = row_source(*updates.operation, top.args[0], free) != no_expr ? 0 : 1;
    std::tie(row, factor) = std::pair(top.args[side], top.args[1 - side]);
  }
  const ExprId source = row_source(*updates.operation, row, free);
  const int factor_loops = factor == no_expr ? 1 : static_cast<int>(std::bit_width(free[factor] | 1));
  if (source == no_expr || (factor_loops == nest.rank && nest.rank > 1)) return false;

  ValueIds inputs{scatter.inputs[0], updates.inputs[nest.read_at(row).input],
                  graph.add(table_of(updates, source, only_loop(0)))[0]};
  if (factor != no_expr)
    inputs.push_back(graph.add(table_of(updates, factor, only_loop(factor_loops) - 1))[0]);
  Graph definition;
  for (const ValueId input : inputs) definition.add_input(graph.values[input]);
  const auto read = [&](Builder& b, int input, Expr address) {
    const Type& type = definition.values[input];
    return b.read(input, type, {address}, {Shape{type.size()}});
  };
  Builder b;
  const Type& type = scatter.operation->inputs[1];
  const int64_t parts = element_count(nest.domain().first(factor_loops)) / type.shape[0];
  const Exprs i = b.loops(Shape{type.shape[0], parts, type.shape[1] / parts});
  Expr term = read(b, 1, read(b, 2, i[0]) * type.shape[1] + i[1] * (type.shape[1] / parts) + i[2]);
  if (factor != no_expr) term = apply(top.op, term, read(b, 3, i[0] * parts + i[1]));
  definition.outputs =
      definition.add({scatter.operation, {0, definition.add(b.finish(i, {term}, {type}))[0]}});
  const Call call{calls::GatheredSum{top.op == Op::scale},
                  std::make_shared<const Graph>(std::move(definition))};
  graph.nodes.push_back(
      {make_operation(call, graph.types_of(inputs), scatter.operation->outputs), inputs, scatter.outputs});
  return true;
}

}  // namespace

Graph sum_gathered(Graph graph) {
  const std::vector<int> producer = producers(graph);
  std::set<int> sources;
  for (const Node& node : graph.nodes) {
    const DType dtype = node.operation->outputs[0].dtype;
    if (node.operation->scatter() == nullptr || (dtype != float32 && dtype != float64)) continue;
    const int source = producer[node.inputs[1]];
    if (source != no_node && is_elementwise(graph.nodes[source])) sources.insert(source);
  }
  if (sources.empty()) return graph;
  Graph inlined = graph;
  inline_where(inlined, [&](const Use& use) {
    const Nest& gather = *use.producer.nest();
    return sources.contains(use.consumer) && gather.code[gather.results[0]].op == Op::read &&
           use.producer.outputs[0].size() == inlined.nodes[use.consumer].operation->outputs[0].size();
  });
  for (Node& node : std::exchange(graph.nodes, {})) {
    const bool may_join = node.operation->scatter() != nullptr && sources.contains(producer[node.inputs[1]]);
    if (!may_join || !add_gathered_sum(graph, node, inlined.nodes[producer[node.inputs[1]]]))
      graph.nodes.push_back(std::move(node));
  }
  return graph;
}

}  // namespace weft::cpu
