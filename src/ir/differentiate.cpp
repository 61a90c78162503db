#include "ir/differentiate.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include "core/check.hpp"
#include "ir/derivative.hpp"
#include "ir/reach.hpp"
#include "ir/tabulate.hpp"
#include "ir/transpose.hpp"

namespace weft::ir {
namespace {

// Walks a nest backwards, keeping for each expression what flows to it under each set of loops.
class Adjoints {
 public:
  Adjoints(Graph& graph, const Operation& operation, const std::vector<bool>& wanted, const ReachQuery& query)
      : graph_(graph),
        operation_(operation),
        nest_(*operation.nest()),
        root_(nest_.results[0]),
        is_transposition_(query.is_transposition),
        loops_(builder_.loops(nest_.extents)),
        adjoints_(nest_.code.size()),
        reached_(nest_.code.size()) {
    for (size_t id = 0; id < nest_.code.size(); ++id) {
      values_.push_back(forward(id));
      bool active = nest_.code[id].op == Op::read && wanted[nest_.read_at(id).input];
      for_each_argument(nest_, id, [&](ExprId argument) { active |= active_[argument]; });
      active_.push_back(active && is_floating(nest_.code[id].dtype));
    }
    const auto at_domain = [&](size_t source) {
      const Shape domain(nest_.domain().begin(), nest_.domain().end());
      return builder_.read(source, operation.outputs[0], {loops_.begin(), loops_.begin() + nest_.rank},
                           {domain});
    };
    const ReachQuery::Output reach = query.output;
    if (output_stands_for_root()) values_[root_] = at_domain(operation.inputs.size());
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
  // An extreme that was rounded to a half type no longer equals its winner, unless that had the type already.
  bool output_stands_for_root() const {
    const Instruction& root = nest_.code[root_];
    const DType stored = operation_.outputs[0].dtype;
    if (root.op != Op::reduce) return arity(root.op) > 0;
    if (!is_half(stored) || nest_.reduction_at(root_).combine == Op::mul) return true;
    const ExprId body = root.args[0];
    return nest_.code[body].op == Op::read && operation_.inputs[nest_.read_at(body).input].dtype == stored;
  }

  std::array<Expr, 3> arguments(ExprId id) const {
    std::array<Expr, 3> found;
    for (int i = 0; i < arity(nest_.code[id].op); ++i) found[i] = values_[nest_.code[id].args[i]];
    return found;
  }

  Exprs reduced_loops(ExprId id) const {
    Exprs loops;
    for (const int loop : nest_.reduction_at(id).loops) loops.push_back(loops_[loop]);
    return loops;
  }

  // Unlike a Copier, this keeps the reductions' loops, which the flows are summed over.
  Expr forward(ExprId id) {
    const Instruction& instruction = nest_.code[id];
    const auto [a, b, c] = arguments(id);
    switch (instruction.op) {
      case Op::constant: return builder_.constant(instruction.number(), instruction.dtype);
      case Op::index: return loops_[instruction.payload];
      case Op::cast: return cast(a, instruction.dtype);
      case Op::reduce: return builder_.reduce(nest_.reduction_at(id).combine, reduced_loops(id), a);
      case Op::read: break;
      default: return apply(instruction.op, a, b, c);
    }
    const Read& read = nest_.read_at(id);
    Exprs subscripts;
    for (const auto& [constant, terms] : read.subscripts) {
      Expr& subscript = subscripts.emplace_back(builder_.integer(constant));
      for (const auto& [expr, coefficient] : terms) subscript = subscript + values_[expr] * coefficient;
    }
    return builder_.read(read.input, operation_.inputs[read.input], subscripts, {read.view, read.padded});
  }

  void add(ExprId id, LoopSet scope, Expr adjoint, Expr reached) {
    if (adjoint.empty() || !active_[id]) return;
    Expr& total = adjoints_[id][scope];
    total = total ? total + adjoint : adjoint;
    Expr& anywhere = reached_[id][scope];
    anywhere = anywhere && anywhere.id != reached.id ? anywhere | reached : reached;
  }

  // The gradients of a matrix product must be matrix products, so they take an ordinary multiplication.
  bool is_contracted(ExprId id) const {
    const auto& [op, dtype, args, payload] = nest_.code[id];
    if (op != Op::mul || args[0] == args[1] || nest_.code[args[0]].op != Op::read ||
        nest_.code[args[1]].op != Op::read) {
      return false;
    }
    const auto is_its_sum = [&](const Instruction& user) {
      return user.op == Op::reduce && user.args[0] == id;
    };
    const auto sum = std::ranges::find_if(nest_.code, is_its_sum);
    if (sum == nest_.code.end()) return false;
    const auto& flows = adjoints_[id];
    return std::ranges::all_of(
        flows, [&](const auto& flow) { return builder_.draft().code[flow.second.id].op == Op::read; });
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
  const Operation& operation_;
  const Nest& nest_;
  ExprId root_;
  bool is_transposition_;
  Builder builder_;
  Exprs loops_;
  Exprs values_;
  std::vector<bool> active_;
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
