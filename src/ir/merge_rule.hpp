// Reductions that carry several values. Each step gives a term for each value, and a rule merges two partial
// results into one.
//
//   (peak, total) = merge(k: x[k], 1), where
//   (a, s) and (b, t) merge into (m, s * exp(a - m) + t * exp(b - m)), with m = max(a, b)
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "ir/analysis.hpp"
#include "ir/builder.hpp"

namespace weft::ir {

/// The values have one type. The rule is associative and commutative in what they stand for, but for
/// rounding.
struct MergeRule {
  /// Stores a value that later reductions use, and gives the read of it.
  using Keep = std::function<Expr(Expr)>;
  /// The totals in plain reductions, which may take several passes. They need only stand for the same: if the
  /// rule keeps a number as the sum of two values, the definition may split it otherwise.
  using Definition = Exprs (*)(const Exprs& loops, const Exprs& terms, const Keep& keep);
  using Merge = std::function<Exprs(const Exprs& left, const Exprs& right)>;

  MergeRule(std::string name, DType dtype, std::vector<Number> identities, const Merge& merge,
            Definition definition = nullptr);

  size_t size() const { return identities.size(); }
  const Nest& nest() const { return *merge.operation->nest(); }
  bool operator==(const MergeRule& other) const;

  std::string name;
  std::vector<Number> identities;  // what reducing nothing gives
  /// A nest without loops. Its sources number the left values and then the right ones.
  Node merge;
  /// Derivatives come from it. Only a rule that a pass makes can do without.
  Definition definition;
};

/// Merges two partial results of any kind of value, such as numbers or registers. `compute` gives the value
/// of an instruction of the rule's nest, other than a read, from those of its arguments.
template <class Value, class Compute>
std::vector<Value> run_rule(const MergeRule& rule, const std::vector<Value>& left,
                            const std::vector<Value>& right, const Compute& compute) {
  const Nest& nest = rule.nest();
  std::vector<Value> values;
  for (const Instruction& instruction : nest.code) {
    if (instruction.op == Op::read) {
      const size_t source = rule.merge.inputs[nest.reads[instruction.payload].input];
      values.push_back(source < rule.size() ? left[source] : right[source - rule.size()]);
      continue;
    }
    std::array<Value, 3> arguments{};
    for (int i = 0; i < arity(instruction.op); ++i) arguments[i] = values[instruction.args[i]];
    values.push_back(compute(instruction, arguments));
  }
  std::vector<Value> merged;
  for (const ExprId result : nest.results) merged.push_back(values[result]);
  return merged;
}

/// For each total of a reduce expression, the loops that its own terms and those that the rule mixes into it
/// depend on, less the reduction's. A count, for one, is the same at every point of the domain.
std::vector<LoopSet> free_loops_of_totals(const Nest& nest, ExprId reduction);

/// Whether the operation is a nest with such a reduction. It then has no other.
bool has_rule(const Operation& operation);

/// The same results from the rule's definition, in nests with one output each.
Graph with_plain_reductions(const OperationPtr& operation);

}  // namespace weft::ir
