#include "backends/gpu/kernel/totals.hpp"

#include <map>
#include <set>

#include "ir/merge_rule.hpp"

namespace weft::gpu {
namespace {

void merge_by_rule(KernelBuilder& b, const Totals& totals, const Values& others) {
  const ir::MergeRule& rule = *totals.rule;
  // What follows from shared values alone is computed once, so that one division serves a whole tile.
  std::map<std::pair<const ir::Instruction*, std::vector<const Expression*>>, Value> known;
  const auto compute = [&](const ir::Instruction& step, const std::array<Value, 3>& given) {
    const Values operands(given.begin(), given.begin() + arity(step.op));
    std::vector<const Expression*> sources;
    for (const Value& operand : operands) sources.push_back(operand.operator->());
    Value& value = known[{&step, sources}];
    if (!value.empty()) return value;
    if (step.op == ir::Op::constant) return value = b.constant(step.number(), step.dtype);
    return value = b.let(primitive(step.op, rule.nest().code[step.args[0]].dtype, step.dtype, operands));
  };
  const size_t count = others.size() / rule.size();
  Values merged(others.size());
  for (size_t i = 0; i < count; ++i) {
    Values left, right;
    for (size_t place = i; place < others.size(); place += count) {
      left.push_back(totals.values[place]);
      right.push_back(others[place]);
    }
    const Values results = run_rule(rule, left, right, compute);
    for (size_t value = 0; value < results.size(); ++value) merged[value * count + i] = results[value];
  }
  // Only now, since every step of the rule reads the old totals.
  std::set<const Expression*> assigned;
  for (size_t i = 0; i < merged.size(); ++i) {
    if (assigned.insert(totals.values[i].operator->()).second) b.assign(totals.values[i], merged[i]);
  }
}

}  // namespace

Totals start_totals(KernelBuilder& b, ir::Op combine, DType dtype, size_t count) {
  const Value nothing = b.constant(identity(combine, dtype), dtype);
  Totals totals{combine, dtype};
  for (size_t i = 0; i < count; ++i) totals.values.push_back(b.variable(scalar_of(dtype), nothing, "total"));
  return totals;
}

void merge(KernelBuilder& b, const Totals& totals, const Values& others) {
  if (totals.rule != nullptr) return merge_by_rule(b, totals, others);
  for (size_t i = 0; i < others.size(); ++i)
    b.assign(totals.values[i],
             primitive(totals.combine, totals.dtype, totals.dtype, {totals.values[i], others[i]}));
}

}  // namespace weft::gpu
