#include <algorithm>

#include "compiler/passes/passes.hpp"
#include "compiler/passes/rewrite.hpp"
#include "ir/merge_rule.hpp"

namespace weft::compiler {
namespace {

using namespace ir;

bool is_marker(const Instruction& instruction) { return instruction.op == Op::stop_gradient; }

Node without_markers(const Node& node) {
  const Nest& nest = *node.operation->nest();
  Builder builder;
  const Exprs domain = builder.loops(nest.domain());
  Copier copy(builder, nest, domain, same_reads(builder, node),
              [&](ExprId id) { return is_marker(nest.code[id]) ? copy(nest.code[id].args[0]) : Expr{}; });
  const Exprs results = copy.results();
  return builder.finish(domain, results, node.operation->outputs);
}

Node zeros_node(const Type& type) {
  Builder builder;
  return builder.finish(builder.loops(type.shape), {builder.integer(0, type.dtype)}, {type});
}

ValueIds expand_into(Graph& target_graph, const Graph& graph, const ValueIds& arguments, const Bidder& bidder,
                     const KeepsRule& keeps_rule) {
  ValueIds renamed(graph.values.size(), no_value);
  for (size_t i = 0; i < arguments.size(); ++i) renamed[graph.inputs[i]] = arguments[i];
  const auto is_empty = [](const Type& type) { return type.size() == 0; };
  for (Node node : graph.nodes) {
    for (ValueId& input : node.inputs) input = renamed[input];
    const Operation& operation = *node.operation;
    const auto first_new = static_cast<ValueId>(target_graph.values.size());
    const bool has_empty = std::ranges::any_of(operation.inputs, is_empty);
    ValueIds results;
    if (operation.call() != nullptr && (has_empty || !bidder.bids(operation))) {
      results = expand_into(target_graph, *operation.call()->definition, node.inputs, bidder, keeps_rule);
    } else if (has_rule(operation) && !(keeps_rule && keeps_rule(node.operation))) {
      results = expand_into(target_graph, with_plain_reductions(node.operation), node.inputs, bidder, {});
    } else if (operation.outputs.size() == 1 &&
               (is_empty(operation.outputs[0]) || (operation.scatter() != nullptr && has_empty))) {
      results = target_graph.add(zeros_node(operation.outputs[0]));
    } else if (operation.nest() != nullptr && std::ranges::any_of(operation.nest()->code, is_marker)) {
      results = target_graph.add(without_markers(node));
    } else {
      results = target_graph.add(node);
    }
    for (size_t i = 0; i < results.size(); ++i) renamed[node.outputs[i]] = results[i];
    for (ValueId value = first_new; value < std::ssize(target_graph.values); ++value)
      target_graph.set_origin(value, graph.origin_of(node.outputs[0]));
  }
  ValueIds outputs;
  for (const ValueId output : graph.outputs) outputs.push_back(renamed[output]);
  return outputs;
}

}  // namespace

Graph expand_calls(const Graph& graph, const Bidder& bidder, const KeepsRule& keeps_rule) {
  Graph expanded;
  for (const ValueId input : graph.inputs) expanded.add_input(graph.values[input]);
  expanded.outputs = expand_into(expanded, graph, ValueIds(expanded.inputs), bidder, keeps_rule);
  return expanded;
}

}  // namespace weft::compiler
