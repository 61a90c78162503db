#include "ir/tangent.hpp"

#include <algorithm>

#include "ir/derivative.hpp"
#include "ir/recomputed.hpp"
#include "ir/tabulate.hpp"

namespace weft::ir {
namespace {

Expr either_or_both(Expr a, Expr b) { return a && b ? a + b : (a ? a : b); }

std::vector<bool> which_are_given(const GivenTangents& given) {
  std::vector<bool> flags;
  for (const GivenTangent& tangent : given) flags.push_back(tangent.is_given);
  return flags;
}

class Tangents : Recomputed {
 public:
  Tangents(Graph& graph, const Operation& operation, const GivenTangents& given)
      : Recomputed(operation, which_are_given(given)), graph_(graph), given_(given) {
    for (size_t i = 0; i < given.size(); ++i)
      sources_.push_back(given[i].is_given ? graph.add_input(operation.inputs[i]) : no_value);
    for (ExprId id = 0; id <= root_; ++id) {
      tangents_.push_back(active_[id] ? push(id) : Expr{});
      zeros_.push_back(tangents_[id] ? zeros_of(id) : Zeros::left_out);
    }
  }

  Zeros zeros() const { return zeros_[root_]; }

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
    std::array<Expr, 3> flows, reached;
    for (int i = 0; i < arity(instruction.op); ++i) {
      flows[i] = tangents_[instruction.args[i]];
      // A gradient uses `chain` where it is not reached.
      if (zeros_[instruction.args[i]] == Zeros::any && instruction.op != Op::chain)
        reached[i] = cast(values_[instruction.args[i]].like(1), DType::bool_);
    }
    return push_forward(instruction.op, arguments(id), values_[id], flows, reached);
  }

  bool are_equal(ExprId a, ExprId b) const {
    if (a == b || nest_.code[a].op != Op::read || nest_.code[b].op != Op::read) return a == b;
    Read first = nest_.read_at(a), second = nest_.read_at(b);
    first.input = given_[first.input].first_equal;
    second.input = given_[second.input].first_equal;
    return first == second;
  }

  Zeros zeros_of(ExprId id) const {
    const Instruction& instruction = nest_.code[id];
    if (instruction.op == Op::read) return given_[nest_.read_at(id).input].zeros;
    const auto [a, b, c] = instruction.args;
    if (instruction.op == Op::reduce)
      return nest_.reduction_at(id).combine == Op::mul ? Zeros::any : zeros_[a];
    Zeros most = Zeros::left_out;
    for (int i = 0; i < arity(instruction.op); ++i) most = std::max(most, zeros_[instruction.args[i]]);
    // With something else added, squares can cancel where they are not zero themselves.
    const Zeros shifted = most == Zeros::left_out ? most : Zeros::any;
    switch (instruction.op) {
      case Op::abs: return Zeros::of_squares;
      case Op::pow: {
        const Instruction& exponent = nest_.code[b];
        return exponent.op == Op::constant && exponent.number().real == 2 ? Zeros::of_squares : Zeros::any;
      }
      case Op::mul:
        if (are_equal(a, b)) return Zeros::of_squares;
        return tangents_[a] && tangents_[b] ? Zeros::any : most;
      case Op::div: return tangents_[b] ? Zeros::any : most;
      case Op::add: return zeros_[a] == zeros_[b] ? most : shifted;
      case Op::sub:
      case Op::neg: return shifted;
      case Op::cast:
      case Op::select:
      case Op::relu:
      case Op::max:
      case Op::min: return most;
      default: return Zeros::any;
    }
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
  const GivenTangents& given_;
  std::vector<Zeros> zeros_;
  ValueIds sources_;
  Exprs tangents_;
};

}  // namespace

TangentGraph tangent_graph(const Operation& operation, const GivenTangents& given) {
  Graph graph;
  for (const Type& type : operation.inputs) graph.add_input(type);
  graph.add_input(operation.outputs[0]);
  Tangents tangents(graph, operation, given);
  graph.outputs = {tangents.store()};
  return {std::move(graph), tangents.zeros()};
}

}  // namespace weft::ir
