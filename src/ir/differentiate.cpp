#include "ir/differentiate.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include "core/check.hpp"
#include "ir/derivative.hpp"
#include "ir/reach.hpp"
#include "ir/recomputed.hpp"
#include "ir/tabulate.hpp"
#include "ir/transpose.hpp"

namespace weft::ir {
namespace {

// Walks a nest backwards, keeping for each expression what flows to it under each set of loops.
class Adjoints : Recomputed {
 public:
  Adjoints(Graph& graph, const Operation& operation, const std::vector<bool>& wanted, const ReachQuery& query)
      : Recomputed(operation, wanted),
        graph_(graph),
        is_transposition_(query.is_transposition),
        adjoints_(nest_.code.size()),
        reached_(nest_.code.size()) {
    const ReachQuery::Output reach = query.output;
    add(root_, domain_loops(nest_), at_domain(operation.inputs.size() + 1),
        reach == ReachQuery::Output::given
            ? at_domain(operation.inputs.size() + 2) != 0
            : builder_.integer(reach == ReachQuery::Output::everywhere ? 1 : 0, bool_));
    for (ExprId id = root_; id >= 0; --id) {
      for (const auto& [scope, adjoint] : adjoints_[id]) backward(id, scope, adjoint);
    }
  }

  /// With `as_reach`, each flow is 1 where it is reached and 0 elsewhere.
  std::vector<Flow> flows_to(size_t input, bool as_reach) const {
    std::vector<Flow> flows;
    for (size_t id = 0; id < adjoints_.size(); ++id) {
      if (nest_.code[id].op != Op::read || std::cmp_not_equal(nest_.read_at(id).input, input)) continue;
      if (builder_.constant_value(values_[id])) continue;
      for (const auto& [scope, adjoint] : adjoints_[id])
        flows.push_back(
            {values_[id], as_reach ? cast(reached_[id].at(scope), adjoint.dtype()) : adjoint, scope});
    }
    return flows;
  }

 private:
  void add(ExprId id, LoopSet scope, Expr adjoint, Expr reached) {
    if (adjoint.empty() || !active_[id]) return;
    Expr& total = adjoints_[id][scope];
    total = total ? total + adjoint : adjoint;
    Expr& anywhere = reached_[id][scope];
    anywhere = anywhere && anywhere.id != reached.id ? anywhere | reached : reached;
  }

  // The gradients of a matrix product must be matrix products, so they take an ordinary multiplication.
  bool is_contracted(ExprId id) const {
    return is_summed_product(id) && std::ranges::all_of(adjoints_[id], [&](const auto& flow) {
             return builder_.draft().code[flow.second.id].op == Op::read;
           });
  }

  void backward(ExprId id, LoopSet scope, Expr adjoint) {
    const Instruction& instruction = nest_.code[id];
    const std::array<Expr, 3> given = arguments(id);
    const Expr reached = reached_[id].at(scope);
    if (instruction.op == Op::reduce) {
      const Reduction& reduction = nest_.reduction_at(id);
      const auto keep = [&](Expr value) { return tabulate(graph_, value, largest_table(operation_)); };
      const Expr flow =
          pull_back_reduction(reduction.combine, reduced_loops(id), given[0], values_[id], adjoint, keep);
      return add(instruction.args[0], scope | loops_of(reduction), flow,
                 reach_of_term(reduction.combine, flow, reached));
    }
    if (instruction.op == Op::mul && given[0].id == given[1].id)
      return add(instruction.args[0], scope, pull_back_square(given[0], adjoint), reached);
    for (int i = 0; i < arity(instruction.op); ++i) {
      if (!active_[instruction.args[i]]) continue;
      const bool is_by_slope = is_transposition_ && instruction.op == Op::mul;
      const Expr flow = is_contracted(id) ? adjoint * given[1 - i]
                        : is_by_slope     ? apply(Op::chain, adjoint, given[1 - i])
                                      : pull_back(instruction.op, i, given, values_[id], adjoint, reached);
      if (flow) add(instruction.args[i], scope, flow, reach_of(instruction.op, i, given, flow, reached));
    }
  }

  Graph& graph_;
  bool is_transposition_;
  std::vector<std::map<LoopSet, Expr>> adjoints_;
  std::vector<std::map<LoopSet, Expr>> reached_;  // for each of those
};

ValueId sum_of_flows(Graph& graph, const std::vector<Flow>& flows, const Type& type) {
  if (flows.empty()) return no_value;
  if (flows.size() == 1) return transpose_read(graph, flows[0], type);
  const Type wide{compute_type(type.dtype), type.shape};
  Builder builder;
  const Exprs domain = builder.loops(type.shape);
  Expr total;
  for (const Flow& flow : flows) {
    const Expr part = builder.read(transpose_read(graph, flow, wide), wide, domain);
    total = total ? total + part : part;
  }
  return graph.add(builder.finish(domain, {total}, {type}))[0];
}

bool reaches_everything(const Flow& reach) {
  const Builder& builder = *reach.read.builder;
  const std::optional<Number> constant = builder.constant_value(reach.adjoint);
  return constant && constant->real != 0 &&
         reads_everything(builder.draft(), builder.draft().read_at(reach.read.id));
}

ValueId gather_from(Graph& graph, const Operation& scatter, ValueId source) {
  Builder builder;
  const Exprs domain = builder.loops(scatter.inputs[1].shape);
  const Expr row = builder.read(graph.inputs[0], scatter.inputs[0], {domain[0]});
  const Expr value = builder.read(source, scatter.outputs[0], {row, domain[1]});
  return graph.add(builder.finish(domain, {value}, {scatter.inputs[1]}))[0];
}

}  // namespace

Derivative differentiate(const Operation& operation, const std::vector<bool>& wanted,
                         const ReachQuery& reach) {
  expect(operation.outputs.size() == 1, "a differentiated nest has one output");
  const size_t count = operation.inputs.size();
  Derivative result{.everywhere = std::vector<bool>(count)};
  Graph& graph = result.graph;
  for (const Type& type : operation.inputs) graph.add_input(type);
  for (int i = 0; i < (reach.output == ReachQuery::Output::given ? 3 : 2); ++i)
    graph.add_input(operation.outputs[0]);
  graph.outputs.assign(count + reach.wanted.size(), no_value);
  if (operation.outputs[0].size() == 0) return result;
  const auto wants_reach = [&](size_t input) {
    return !reach.wanted.empty() && reach.wanted[input] && !result.everywhere[input];
  };
  if (operation.scatter() != nullptr) {
    result.everywhere[1] = reach.output == ReachQuery::Output::everywhere;
    if (wanted[1]) graph.outputs[1] = gather_from(graph, operation, graph.inputs[count + 1]);
    if (wants_reach(1)) graph.outputs[count + 1] = gather_from(graph, operation, graph.inputs.back());
    return result;
  }
  const Adjoints adjoints(graph, operation, wanted, reach);
  for (size_t input = 0; input < count; ++input) {
    const Type& type = operation.inputs[input];
    graph.outputs[input] = sum_of_flows(graph, adjoints.flows_to(input, false), type);
    const std::vector<Flow> reached = adjoints.flows_to(input, true);
    result.everywhere[input] = std::ranges::any_of(reached, reaches_everything);
    if (wants_reach(input)) graph.outputs[count + input] = sum_of_flows(graph, reached, type);
  }
  return result;
}

}  // namespace weft::ir
