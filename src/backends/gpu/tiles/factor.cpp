#include "backends/gpu/tiles/factor.hpp"

#include <algorithm>
#include <set>

#include "compiler/analysis/dataflow.hpp"

namespace weft::gpu {

using namespace ir;

Factor::Factor(const Node& node, ExprId read, std::span<const int> batch_loops, int own_loop,
               int depth_loop) {
  const Nest& nest = *node.operation->nest();
  const Strided address = strided_address(nest, nest.read_at(read));
  input = node.inputs[nest.read_at(read).input];
  dtype = node.operation->inputs[nest.read_at(read).input].dtype;
  offset = address.offset;
  stride = own_loop < 0 ? 0 : address.strides[own_loop];
  depth = nest.extents[depth_loop];
  depth_stride = address.strides[depth_loop];
  for (const int loop : batch_loops) batch_strides.push_back(address.strides[loop]);
}

SharedMatrix Factor::tile(int count, int steps) const {
  if (steps == 0) steps = static_cast<int>(round_up(depth, 16));
  if (stride == 1 && depth_stride != 1) return {dtype, steps, count, true};
  return {dtype, count, steps, false};
}

MatrixSource Factor::source(KernelBuilder& b, const compiler::Stage& stage, const SharedMatrix& tile,
                            const Values& batch, const Stretch& own, const Stretch& steps) const {
  MatrixSource found{b.operand(stage.inputs[input]), b.size(offset), offset};
  for (size_t axis = 0; axis < batch.size(); ++axis) {
    found.origin = found.origin + batch[axis] * b.size(batch_strides[axis]);
    found.multiple |= batch_strides[axis];
  }
  found.origin = b.index(found.origin + own.first * b.size(stride) + steps.first * b.size(depth_stride));
  const auto axis = [&](const Stretch& stretch, int64_t apart, int count, bool may_vary) {
    return MatrixSource::Axis{apart, stretch.extent % count == 0 && !may_vary
                                         ? Value()
                                         : b.index(b.size(stretch.extent) - stretch.first)};
  };
  found.line = axis(tile.transposed ? steps : own, tile.transposed ? depth_stride : stride, tile.lines,
                    b.sizes_as_arguments());
  found.x = axis(tile.transposed ? own : steps, tile.transposed ? stride : depth_stride, tile.width, false);
  return found;
}

Values indices_in(KernelBuilder& b, const Value& number, const Shape& shape) {
  Values indices(shape.size());
  Value rest = number;
  for (size_t axis = shape.size(); axis-- > 0;) {
    indices[axis] = b.index(rest % b.size(shape[axis]));
    rest = rest / b.size(shape[axis]);
  }
  return indices;
}

std::vector<Buffer> buffers_of(KernelBuilder& b, const compiler::Stage& stage, const Node& node) {
  std::vector<Buffer> buffers;
  for (const ValueId input : node.inputs)
    buffers.push_back(input < std::ssize(stage.inputs) ? b.operand(stage.inputs[input]) : Buffer{});
  return buffers;
}

Buffer output_of(KernelBuilder& b, const compiler::Stage& stage, ValueId value) {
  const ValueIds& outputs = stage.operation->call()->definition->outputs;
  return b.operand(stage.outputs[std::ranges::find(outputs, value) - outputs.begin()]);
}

void read_fragments(const Node& node, const Fragments& fragments, Expressions& values) {
  const Nest& nest = *node.operation->nest();
  for (ExprId id = 0; id < std::ssize(nest.code); ++id) {
    if (nest.code[id].op != Op::read) continue;
    const auto found = fragments.find(node.inputs[nest.read_at(id).input]);
    if (found != fragments.end()) values.tile(id) = found->second;
  }
}

Graph definition_from(const Graph& graph, std::vector<Node> nodes, const ValueIds& outputs,
                      ValueIds& inputs) {
  Graph definition;
  std::set<ValueId> inner;
  std::map<ValueId, ValueId> renamed;
  for (const Node& node : nodes) {
    inner.insert(node.outputs.begin(), node.outputs.end());
    for (const ValueId input : node.inputs) {
      if (inner.contains(input) || renamed.contains(input)) continue;
      inputs.push_back(input);
      renamed[input] = definition.add_input(graph.values[input]);
    }
  }
  for (Node& node : nodes) {
    for (ValueId& input : node.inputs) input = renamed.at(input);
    const ValueIds results = definition.add({node.operation, node.inputs});
    for (size_t i = 0; i < results.size(); ++i) renamed[node.outputs[i]] = results[i];
  }
  for (const ValueId output : outputs) definition.outputs.push_back(renamed.at(output));
  return definition;
}

bool offer_tiles(Graph& graph, const std::vector<int>& members, const calls::Tiles& tiles,
                 const compiler::Bidder& bidder) {
  std::vector<Node> nodes;
  ValueIds inputs, outputs;
  // A long program has many offers, so none of them builds tables of the whole graph.
  std::vector<bool> is_needed = compiler::output_flags(graph);
  for (int i = members[0]; i < std::ssize(graph.nodes); ++i) {
    if (std::ranges::binary_search(members, i)) continue;
    for (const ValueId input : graph.nodes[i].inputs) is_needed[input] = true;
  }
  for (const int member : members) {
    std::ranges::copy_if(nodes.emplace_back(graph.nodes[member]).outputs, std::back_inserter(outputs),
                         [&](ValueId value) { return is_needed[value]; });
  }
  const Call call{tiles, std::make_shared<const Graph>(definition_from(graph, nodes, outputs, inputs))};
  const OperationPtr offered = make_operation(call, graph.types_of(inputs), graph.types_of(outputs));
  if (!bidder.bids(*offered)) return false;
  for (const int member : members) graph.nodes[member] = {};
  graph.nodes[members[0]] = {offered, inputs, outputs};
  compiler::restore_order(graph);
  return true;
}

}  // namespace weft::gpu
