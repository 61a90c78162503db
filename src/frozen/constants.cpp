#include "frozen/constants.hpp"

#include <algorithm>
#include <utility>

#include "ir/analysis.hpp"
#include "ir/builder.hpp"
#include "ir/contraction.hpp"
#include "tensor/apply.hpp"

namespace weft::detail {
namespace {

// Fewer would leave the lanes waiting for one chain of sums.
constexpr int64_t least_results = 16;

/// For each value, its elements if it is a constant.
Tensors known_values(const FrozenGraph& frozen) {
  Tensors known(frozen.graph.values.size());
  const size_t first = frozen.graph.inputs.size() - frozen.constants.size();
  for (size_t i = 0; i < frozen.constants.size(); ++i)
    known[frozen.graph.inputs[first + i]] = frozen.constants[i];
  return known;
}

/// The constants become those of `known` that are still read.
void keep_used(FrozenGraph& frozen, const Tensors& known) {
  ir::Graph& graph = frozen.graph;
  graph.inputs.resize(graph.inputs.size() - frozen.constants.size());
  frozen.constants.clear();
  std::vector<bool> is_kept(known.size());
  const auto keep = [&](ir::ValueId value) {
    if (!known[value].defined() || is_kept[value]) return;
    is_kept[value] = true;
    graph.inputs.push_back(value);
    frozen.constants.push_back(known[value]);
  };
  for (const ir::Node& node : graph.nodes) std::ranges::for_each(node.inputs, keep);
  std::ranges::for_each(graph.outputs, keep);
}

}  // namespace

void fold_constants(FrozenGraph& frozen, Device device) {
  Tensors known = known_values(frozen);
  for (ir::Node& node : std::exchange(frozen.graph.nodes, {})) {
    Tensors inputs;
    int64_t room = 0;
    for (const ir::ValueId value : node.inputs) {
      if (inputs.emplace_back(known[value]).defined()) room += known[value].size();
    }
    for (const Type& type : node.operation->outputs) room -= type.size();
    // A table that is made from little, such as a mask, is cheaper to make again where it is read.
    if (inputs.empty() || room < 0 || !std::ranges::all_of(inputs, &Tensor::defined)) {
      frozen.graph.nodes.push_back(std::move(node));
      continue;
    }
    const Tensors results = apply(node.operation, inputs, {device, true});
    for (size_t i = 0; i < results.size(); ++i) known[node.outputs[i]] = results[i];
  }
  keep_used(frozen, known);
}

void transpose_weights(FrozenGraph& frozen, Device device) {
  Tensors known = known_values(frozen);
  for (ir::Node& node : frozen.graph.nodes) {
    if (node.operation->nest() == nullptr || !ir::match_contraction(*node.operation->nest())) continue;
    ir::Nest nest = *node.operation->nest();
    std::vector<Type> types = node.operation->inputs;
    const ir::LoopSet domain = ir::domain_loops(nest),
                      last = nest.rank > 0 && nest.domain().back() >= least_results
                                 ? ir::only_loop(nest.rank - 1)
                                 : 0;
    const std::vector<ir::LoopSet> free = ir::free_loops(nest);
    const auto loop_of = [&](const ir::Affine& subscript) {
      return subscript.terms.size() == 1 ? free[subscript.terms[0].expr] : 0;
    };
    for (ir::Read& read : nest.reads) {
      const ir::ValueId value = node.inputs[read.input];
      if (!known[value].defined() || read.view.size() != 2 ||
          std::ranges::count(nest.reads, read.input, &ir::Read::input) > 1)
        continue;
      if (last == 0 || loop_of(read.subscripts[0]) != last || (loop_of(read.subscripts[1]) & ~domain) == 0)
        continue;
      TensorNest copy("freeze");
      const ir::Exprs i = copy.loops(read.view);
      const ir::Expr element = copy.at(known[value], i, {read.view});
      std::swap(read.view[0], read.view[1]);
      std::swap(read.subscripts[0], read.subscripts[1]);
      types[read.input].shape = read.view;
      known.push_back(copy.run({i[1], i[0]}, element, types[read.input], Placement{device, true}));
      node.inputs[read.input] = frozen.graph.add_value(types[read.input]);
    }
    node.operation = ir::make_operation(std::move(nest), std::move(types), node.operation->outputs);
  }
  keep_used(frozen, known);
}

}  // namespace weft::detail
