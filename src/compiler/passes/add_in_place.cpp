#include <algorithm>

#include "compiler/analysis/dataflow.hpp"
#include "compiler/passes/passes.hpp"
#include "ir/analysis.hpp"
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

constexpr int64_t most_share = 16;

// From y[i,j] = select(j == pick[i], update[i], 0), which is the gradient of one pick from each line, to the
// inputs of a scatter-add. Nothing for any other node.
std::optional<std::array<Node, 2>> picks_of(const Node& node) {
  const Nest* nest = node.operation->nest();
  if (nest == nullptr || nest->results.size() != 1 || !nest->reductions.empty()) return std::nullopt;
  const auto& [op, dtype, args, payload] = nest->code[nest->results[0]];
  if (op != Op::select || nest->code[args[0]].op != Op::eq || dtype != node.operation->outputs[0].dtype ||
      nest->code[args[2]] != Instruction{Op::constant, dtype})
    return std::nullopt;
  const auto [index, pick, unused] = nest->code[args[0]].args;
  if (nest->code[index].op != Op::index) return std::nullopt;
  const auto axis = static_cast<int>(nest->code[index].payload);
  const LoopSet loops = free_loops(*nest)[pick];
  const std::optional<Range> range = range_of(*nest, Affine{.terms = {{pick, 1}}});
  if ((loops & only_loop(axis)) != 0 || !range || range->low < 0 || range->high >= nest->extents[axis])
    return std::nullopt;

  Builder builder;
  Shape extents = nest->extents;
  extents[axis] = 1;
  const Exprs domain = builder.loops(extents);
  Exprs place = domain;
  place[axis] = Copier(builder, *nest, domain, same_reads(builder, node))(pick);
  const auto first_in_row = static_cast<int>(std::bit_width(loops | only_loop(axis)));
  Expr row = builder.integer(0);
  for (int loop = 0; loop < first_in_row; ++loop) row = row * nest->extents[loop] + place[loop];
  const int64_t count = element_count(std::span(extents).first(first_in_row));
  const Expr update = Copier(builder, *nest, place, same_reads(builder, node))(args[1]);
  return std::array{
      builder.finish({domain.begin(), domain.begin() + first_in_row}, {row}, {{int64, {count}}}),
      builder.finish(domain, {update}, {{dtype, {count, element_count(extents) / count}}})};
}

// Only those that are added to an input, such as a carry, or to a loop's result. Others gain more by fusing.
void scatter_picks(Graph& graph) {
  const std::vector<int> producer = producers(graph);
  const std::vector<std::vector<int>> readers = consumers(graph);
  for (size_t i = 0; i < readers.size(); ++i) {
    const auto value = static_cast<ValueId>(i);
    const Type type = graph.values[value];
    if (producer[value] == no_node || readers[value].size() != 1 ||
        type.size() < calls::UpdateRows::least_elements)
      continue;
    const Node& sum = graph.nodes[readers[value][0]];
    if (!adds_two_arrays(*sum.operation)) continue;
    const int other = producer[sum.inputs[sum.inputs[0] == value ? 1 : 0]];
    if (other != no_node && graph.nodes[other].operation->loop() == nullptr) continue;
    const auto picks = picks_of(graph.nodes[producer[value]]);
    if (!picks || (*picks)[1].operation->outputs[0].size() > type.size() / most_share) continue;
    const ValueIds inputs{graph.add((*picks)[0])[0], graph.add((*picks)[1])[0]};
    const int64_t width = graph.values[inputs[1]].shape[1];
    graph.nodes[producer[value]] = {
        make_operation(ScatterAdd{}, graph.types_of(inputs), {{type.dtype, {type.size() / width, width}}}),
        inputs,
        {value}};
  }
  if (graph.values.size() > readers.size()) restore_order(graph);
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
  scatter_picks(graph);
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
