#include <algorithm>

#include "backends/cpu/kernels/product_shape.hpp"
#include "backends/cpu/passes/passes.hpp"
#include "compiler/passes/inline_producers.hpp"
#include "compiler/passes/passes.hpp"
#include "compiler/passes/rewrite.hpp"

namespace weft::cpu {
namespace {

using namespace ir;
using namespace compiler;

// What chooses the slices, if the node only gathers some.
ExprId choice_of(const Node& node) {
  if (!is_elementwise(node)) return no_expr;
  const Nest& nest = *node.operation->nest();
  if (nest.code[nest.results[0]].op != Op::read) return no_expr;
  const Read& read = nest.read_at(nest.results[0]);
  const std::vector<Affine::Term> choices = strided_address(nest, read).indirect;
  const bool converts = node.operation->inputs[read.input].dtype != node.operation->outputs[0].dtype;
  return choices.size() == 1 && !converts ? choices[0].expr : no_expr;
}

}  // namespace

Graph read_matrices_in_place(Graph graph, const Target& target) {
  const std::vector<std::vector<int>> readers = consumers(graph);
  const std::vector<bool> is_output = output_flags(graph);
  const auto multiplies = [&](int node) {
    const Nest* nest = graph.nodes[node].operation->nest();
    return nest != nullptr && match_contraction(*nest);
  };
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    const Node& gather = graph.nodes[i];
    const ExprId choice = choice_of(gather);
    const ValueId matrices = gather.outputs[0];
    if (choice == no_expr || is_output[matrices] || !std::ranges::all_of(readers[matrices], multiplies))
      continue;

    Graph trial = graph;
    const LoopSet loops = free_loops(*gather.operation->nest())[choice];
    Node table = table_of(gather, choice, loops);
    const Type type = table.operation->outputs[0];
    trial.nodes[i] =
        with_tables(gather, {{choice, loops, table.outputs.emplace_back(trial.add_value(type)), type}});
    inline_where(trial, [&](const Use& use) { return use.value == matrices; });
    const auto is_product = [&](int node) {
      const OperationPtr& operation = trial.nodes[node].operation;
      return std::ranges::count(trial.nodes[node].inputs, matrices) == 0 &&
             shape_product({coalesce_loops(operation), std::vector<Operand>(operation->inputs.size())},
                           target);
    };
    if (!std::ranges::all_of(readers[matrices], is_product)) continue;
    trial.nodes[i] = std::move(table);
    graph = std::move(trial);
  }
  return graph;
}

}  // namespace weft::cpu
