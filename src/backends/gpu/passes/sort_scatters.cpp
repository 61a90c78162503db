#include <utility>

#include "backends/gpu/passes/passes.hpp"
#include "compiler/passes/passes.hpp"
#include "ir/builder.hpp"
#include "ir/sort.hpp"

namespace weft::gpu {

using namespace ir;
using namespace compiler;

Graph sort_scatters(Graph graph) {
  for (Node& node : std::exchange(graph.nodes, {})) {
    if (const ScatterAdd* scatter = node.operation->scatter(); scatter != nullptr && !scatter->sorted) {
      std::vector<Type> inputs = node.operation->inputs;
      const Type rows = inputs[0];
      const ValueId order =
          graph.splice(argsort_graph({int64, {1, rows.size()}}, false), {node.inputs[0]})[0];
      Builder builder;
      const Exprs domain = builder.loops(rows.shape);
      const Expr row = builder.read(node.inputs[0], rows, {builder.read(order, rows, domain)});
      node.inputs[0] = graph.add(builder.finish(domain, {row}, {rows}))[0];
      node.inputs.push_back(order);
      inputs.push_back(rows);
      node.operation = make_operation(ScatterAdd{.sorted = true}, std::move(inputs), node.operation->outputs);
    }
    graph.nodes.push_back(std::move(node));
  }
  return graph;
}

}  // namespace weft::gpu
