#include <algorithm>

#include "compiler/analysis/dataflow.hpp"
#include "compiler/passes/passes.hpp"

namespace weft::compiler {
namespace {

using namespace ir;

size_t position_in(const ValueIds& items, ValueId item, size_t first, size_t last) {
  return std::find(items.begin() + first, items.begin() + last, item) - items.begin();
}

OperationPtr loop_over(Loop loop, Graph body) {
  std::vector<Type> inputs = body.types_of(body.inputs), outputs = body.types_of(body.outputs);
  const auto stack = [&](Type& type) { type.shape.insert(type.shape.begin(), loop.length); };
  std::for_each_n(inputs.begin() + loop.carries, loop.sliced_inputs, stack);
  std::for_each(outputs.begin() + loop.carries, outputs.end(), stack);
  loop.body = std::make_shared<const Graph>(std::move(body));
  return make_operation(std::move(loop), std::move(inputs), std::move(outputs));
}

// For each value of the reader's body, the one of the writer's that it equals at each step, or no_value.
ValueIds same_inputs(const Node& writer, const Node& reader) {
  const Loop &first = *writer.operation->loop(), &second = *reader.operation->loop();
  const size_t varying = first.carries + first.sliced_inputs;
  ValueIds same(second.body->values.size(), no_value);
  for (int i = second.carries; i < std::ssize(reader.inputs); ++i) {
    const bool is_slice = i < second.carries + second.sliced_inputs;
    const size_t end = is_slice ? varying : writer.inputs.size();
    const size_t input =
        position_in(writer.inputs, reader.inputs[i], is_slice ? first.carries : varying, end);
    const size_t output = position_in(writer.outputs, reader.inputs[i], first.carries, writer.outputs.size());
    if (input < end) same[second.body->inputs[i]] = first.body->inputs[input];
    if (is_slice && output < writer.outputs.size())
      same[second.body->inputs[i]] = first.body->outputs[output];
  }
  return same;
}

void save_reads_of(Graph& graph, Node& writer, Node& reader, int slice) {
  constexpr int64_t most_share = 16;
  const Loop first = *writer.operation->loop();
  Loop second = *reader.operation->loop();
  Graph earlier = *first.body, later = *second.body;
  const int64_t most_saved = later.values[later.inputs[slice]].size() / most_share;
  ValueIds same = same_inputs(writer, reader), saved;
  std::vector<bool> is_whole(later.values.size());  // the slice, and the large values that come from it
  is_whole[later.inputs[slice]] = true;
  const auto whole = [&](ValueId value) { return is_whole[value]; };
  for (Node& node : later.nodes) {
    Node moved{node.operation};
    for (const ValueId input : node.inputs) moved.inputs.push_back(same[input]);
    const bool reads_whole = std::ranges::any_of(node.inputs, whole);
    if (std::ranges::count(moved.inputs, no_value) > 0) {
      if (reads_whole) return;
      continue;
    }
    const ValueIds outputs = earlier.add(std::move(moved));
    for (size_t i = 0; i < outputs.size(); ++i) {
      const ValueId value = node.outputs[i];
      same[value] = outputs[i];
      is_whole[value] = reads_whole && later.values[value].size() > most_saved;
      if (reads_whole && !is_whole[value]) saved.push_back(value);
    }
    if (reads_whole) node = {};
  }
  if (std::ranges::any_of(later.outputs, whole)) return;

  std::erase_if(later.nodes, [](const Node& node) { return node.operation == nullptr; });
  for (const ValueId value : saved) {
    Type stacked = later.values[value];
    stacked.shape.insert(stacked.shape.begin(), first.length);
    earlier.outputs.push_back(same[value]);
    const int end = second.carries + second.sliced_inputs++;
    later.inputs.insert(later.inputs.begin() + end, value);
    reader.inputs.insert(reader.inputs.begin() + end, writer.outputs.emplace_back(graph.add_value(stacked)));
  }
  writer.operation = loop_over(first, std::move(earlier));
  reader.operation = loop_over(second, std::move(later));
}

}  // namespace

Graph save_reads(Graph graph) {
  const std::vector<int> producer = producers(graph);
  const size_t values = graph.values.size();
  for (Node& reader : graph.nodes) {
    if (reader.operation->loop() == nullptr) continue;
    const Loop second = *reader.operation->loop();
    for (int i = second.carries; i < second.carries + second.sliced_inputs; ++i) {
      const int writer = producer[reader.inputs[i]];
      const Loop* first = writer != no_node ? graph.nodes[writer].operation->loop() : nullptr;
      if (first != nullptr && first->length == second.length && first->is_dynamic == second.is_dynamic &&
          second.body->values[second.body->inputs[i]].size() >= calls::UpdateRows::least_elements)
        save_reads_of(graph, graph.nodes[writer], reader, i);
    }
  }
  return graph.values.size() > values ? remove_dead_code(std::move(graph)) : std::move(graph);
}

}  // namespace weft::compiler
