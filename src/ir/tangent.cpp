#include "ir/tangent.hpp"

#include "ir/derivative.hpp"
#include "ir/recomputed.hpp"
#include "ir/tabulate.hpp"

namespace weft::ir {
namespace {

Expr either_or_both(Expr a, Expr b) { return a && b ? a + b : (a ? a : b); }

class Tangents : Recomputed {
 public:
  Tangents(Graph& graph, const Operation& operation, const std::vector<bool>& given)
      : Recomputed(operation, given), graph_(graph) {
    for (size_t i = 0; i < given.size(); ++i)
      sources_.push_back(given[i] ? graph.add_input(operation.inputs[i]) : no_value);
    for (ExprId id = 0; id <= root_; ++id) tangents_.push_back(active_[id] ? push(id) : Expr{});
  }

  ValueId store() {
    if (tangents_[root_].empty()) return no_value;
    const Exprs domain(loops_.begin(), loops_.begin() + nest_.rank);
    return graph_.add(builder_.finish(domain, {tangents_[root_]}, operation_.outputs))[0];
  }

 private:
  Expr keep(Expr value) { return tabulate(graph_, value, largest_table(operation_)); }

  Expr push(ExprId id) {
    const Instruction& instruction = nest_.code[id];
    if (instruction.op == Op::read) return read_from(id, sources_[nest_.read_at(id).input]);
    if (instruction.op == Op::reduce) return through_reduction(id);
    std::array<Expr, 3> flows;
    for (int i = 0; i < arity(instruction.op); ++i) flows[i] = tangents_[instruction.args[i]];
    return push_forward(instruction.op, arguments(id), values_[id], flows);
  }

  Expr through_reduction(ExprId id) {
    const ExprId body = nest_.code[id].args[0];
    if (tangents_[body].empty()) return {};
    const Exprs loops = reduced_loops(id);
    const auto sum = [&](Expr term) { return builder_.reduce(Op::add, loops, term); };
    if (const Op combine = nest_.reduction_at(id).combine; combine != Op::add) {
      const Expr weight = pull_back_reduction(combine, loops, values_[body], values_[id],
                                              values_[body].like(1), [&](Expr value) { return keep(value); });
      const Expr flow = tangents_[body];
      return sum(combine == Op::mul ? apply(Op::chain, flow, weight) : apply(Op::chain, weight, flow));
    }
    if (!is_summed_product(body)) return sum(tangents_[body]);
    // The tangent of a matrix product is one or two matrix products.
    const auto [a, b, none] = nest_.code[body].args;
    const Expr first = tangents_[a] ? sum(tangents_[a] * values_[b]) : Expr{};
    const Expr second = tangents_[b] ? sum(values_[a] * tangents_[b]) : Expr{};
    return first && second ? keep(first) + keep(second) : either_or_both(first, second);
  }

  Graph& graph_;
  ValueIds sources_;
  Exprs tangents_;
};

}  // namespace

Graph tangent_graph(const Operation& operation, const std::vector<bool>& given) {
  Graph graph;
  for (const Type& type : operation.inputs) graph.add_input(type);
  graph.add_input(operation.outputs[0]);
  graph.outputs = {Tangents(graph, operation, given).store()};
  return graph;
}

}  // namespace weft::ir
