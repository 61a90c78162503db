#include "ir/merge_rule.hpp"

#include <algorithm>
#include <utility>

#include "core/check.hpp"

namespace weft::ir {

MergeRule::MergeRule(std::string name, DType dtype, std::vector<Number> identities, const Merge& merge,
                     Definition definition)
    : name(std::move(name)), identities(std::move(identities)), definition(definition) {
  Builder builder;
  const Type scalar{dtype, {}};
  Exprs left, right;
  for (size_t i = 0; i < 2 * size(); ++i)
    (i < size() ? left : right).push_back(builder.read(static_cast<ValueId>(i), scalar, {}));
  this->merge = builder.finish({}, merge(left, right), std::vector(size(), scalar));
}

bool MergeRule::operator==(const MergeRule& other) const {
  const auto bits = [](Number number) { return std::bit_cast<int64_t>(number); };
  return definition == other.definition && std::ranges::equal(identities, other.identities, {}, bits, bits) &&
         merge.inputs == other.merge.inputs && same_operation(*merge.operation, *other.merge.operation);
}

bool Reduction::operator==(const Reduction& other) const {
  return combine == other.combine && loops == other.loops && later_terms == other.later_terms &&
         (rule == other.rule || (rule && other.rule && *rule == *other.rule));
}

Exprs Builder::reduce(const std::shared_ptr<const MergeRule>& rule, const Exprs& loops, const Exprs& terms) {
  const DType dtype = rule->merge.operation->outputs[0].dtype;
  expect(terms.size() == rule->size() && std::ranges::count(terms, dtype, &Expr::dtype) == std::ssize(terms),
         "a rule gets a term of its own type for each value");
  Exprs totals;
  for (const Number nothing : rule->identities) totals.push_back(constant(nothing, dtype));
  Reduction reduction{.combine = Op::total, .loops = loop_numbers(loops), .rule = rule};
  if (std::ranges::any_of(reduction.loops, [&](int loop) { return nest_.extents[loop] == 0; })) return totals;
  if (reduction.loops.empty()) {
    return Copier(*this, rule->nest(), {},
                  [&](const Read& read, const Exprs& /*subscripts*/) {
                    const size_t source = rule->merge.inputs[read.input];
                    return source < rule->size() ? totals[source] : terms[source - rule->size()];
                  })
        .results();
  }
  for (size_t i = 1; i < terms.size(); ++i) reduction.later_terms.push_back(terms[i].id);
  totals[0] = add_reduction(std::move(reduction), terms[0]);
  for (size_t i = 1; i < totals.size(); ++i) totals[i] = total(totals[0], static_cast<int64_t>(i));
  return totals;
}

Expr Builder::total(Expr reduction, int64_t which) {
  expect(nest_.code[reduction.id].op == Op::reduce, "a total belongs to a reduction");
  return intern({.op = Op::total,
                 .dtype = reduction.dtype(),
                 .args = {reduction.id, no_expr, no_expr},
                 .payload = which});
}

std::vector<LoopSet> free_loops_of_totals(const Nest& nest, ExprId reduction) {
  const std::vector<LoopSet> free = free_loops(nest);
  const Reduction& info = nest.reduction_at(reduction);
  std::vector<LoopSet> found;
  for (const ExprId term : terms_of(nest, reduction)) found.push_back(free[term] & ~loops_of(info));
  const auto mixed = [](const Instruction& /*instruction*/, const std::array<LoopSet, 3>& arguments) {
    return arguments[0] | arguments[1] | arguments[2];
  };
  // Each round follows the rule one merge further.
  for (size_t round = 1; round < found.size(); ++round) {
    const std::vector<LoopSet> merged = run_rule(*info.rule, found, found, mixed);
    for (size_t i = 0; i < found.size(); ++i) found[i] |= merged[i];
  }
  return found;
}

bool has_rule(const Operation& operation) {
  const Nest* nest = operation.nest();
  return nest != nullptr && !nest->reductions.empty() && nest->reductions[0].rule != nullptr;
}

Graph with_plain_reductions(const OperationPtr& operation) {
  const Nest& nest = *operation->nest();
  const Reduction& reduction = nest.reductions.at(0);
  expect(reduction.rule->definition != nullptr, "a traced rule has a definition");
  Graph graph;
  for (const Type& type : operation->inputs) graph.add_input(type);
  Builder builder;
  const Exprs indices = builder.loops(nest.extents);
  const Exprs domain(indices.begin(), indices.begin() + nest.rank);
  Exprs loops;
  for (const int loop : reduction.loops) loops.push_back(indices[loop]);
  // With the output's shape, it is shared with a mean or a maximum that the program also takes by itself.
  const auto keep = [&](Expr value) {
    const Type type{value.dtype(), operation->outputs[0].shape};
    const ValueId table = graph.add(builder.finish(domain, {value}, {type}))[0];
    return builder.read(table, type, domain, {Shape(nest.domain().begin(), nest.domain().end())});
  };
  Exprs totals;
  Copier copy(builder, nest, indices, same_reads(builder, {operation, graph.inputs}), [&](ExprId id) {
    const auto& [op, dtype, args, payload] = nest.code[id];
    if (op != Op::reduce && op != Op::total) return Expr{};
    if (totals.empty())
      totals = reduction.rule->definition(loops, copy.terms(op == Op::reduce ? id : args[0]), keep);
    return totals[op == Op::reduce ? 0 : payload];
  });
  for (size_t i = 0; i < nest.results.size(); ++i) {
    const Expr result = copy(nest.results[i]);
    graph.outputs.push_back(graph.add(builder.finish(domain, {result}, {operation->outputs[i]}))[0]);
  }
  return graph;
}

}  // namespace weft::ir
