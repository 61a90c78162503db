#include "compiler/analysis/dataflow.hpp"
#include "compiler/passes/passes.hpp"
#include "ir/builder.hpp"

namespace weft::compiler {
namespace {

using namespace ir;

bool adds_two_arrays(const Operation& operation) {
  const Nest* nest = operation.nest();
  if (nest == nullptr || nest->results.size() != 1 || nest->reads.size() != 2 || operation.inputs.size() != 2)
    return false;
  const auto& [op, dtype, args, payload] = nest->code[nest->results[0]];
  const auto is_whole = [&](ExprId id) {
    if (nest->code[id].op != Op::read) return false;
    const Type &type = operation.inputs[nest->read_at(id).input], &sum = operation.outputs[0];
    return is_aligned(*nest, nest->read_at(id)) && type.dtype == sum.dtype && type.size() == sum.size();
  };
  return op == Op::add && is_whole(args[0]) && is_whole(args[1]);
}

}  // namespace

OperationPtr adding_rows(const OperationPtr& scatter) {
  const Type& matrix = scatter->outputs[0];
  const std::vector<Type> inputs{matrix, scatter->inputs[0], scatter->inputs[1]};
  Graph definition;
  for (const Type& type : inputs) definition.add_input(type);
  const ValueId sums = definition.add({scatter, {definition.inputs[1], definition.inputs[2]}})[0];
  Builder builder;
  const Exprs i = builder.loops(matrix.shape);
  definition.outputs = definition.add(builder.finish(
      i, {builder.read(definition.inputs[0], matrix, i) + builder.read(sums, matrix, i)}, {matrix}));
  return make_operation(Call{calls::UpdateRows{true}, std::make_shared<const Graph>(std::move(definition))},
                        inputs, {matrix});
}

Graph add_in_place(Graph graph) {
  constexpr int64_t most_share = 16;
  const std::vector<int> producer = producers(graph);
  const std::vector<std::vector<int>> readers = consumers(graph);
  for (Node& node : graph.nodes) {
    for (int side = 0; side < 2 && adds_two_arrays(*node.operation); ++side) {
      const ValueId sums = node.inputs[side];
      if (producer[sums] == no_node || readers[sums].size() > 1) continue;
      const Node& scatter = graph.nodes[producer[sums]];
      const int64_t size = graph.values[sums].size();
      if (scatter.operation->scatter() == nullptr || size < calls::UpdateRows::least_elements ||
          scatter.operation->inputs[1].size() > size / most_share)
        continue;
      node = {adding_rows(scatter.operation),
              {node.inputs[1 - side], scatter.inputs[0], scatter.inputs[1]},
              node.outputs};
    }
  }
  return graph;
}

}  // namespace weft::compiler
