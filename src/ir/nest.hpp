// The loop nest: for each point of a domain, evaluate scalar expressions of indexed reads.
//
//   y[n,j] = gelu(sum(k: x[n,k] * w[j,k]) + b[j])
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <memory>
#include <vector>

#include "core/type.hpp"
#include "ir/primitive.hpp"

namespace weft::ir {

/// A position in Nest::code.
using ExprId = int32_t;
inline constexpr ExprId no_expr = -1;

/// constant + the sum of coefficient * expr. An expr is int64: a loop's index, or anything that is not
/// linear, such as a value read from data.
struct Affine {
  struct Term {
    ExprId expr;
    int64_t coefficient;
    bool operator==(const Term&) const = default;
  };
  int64_t constant = 0;
  std::vector<Term> terms;  // sorted by expr, none with coefficient 0

  /// Adds factor * other.
  void add(const Affine& other, int64_t factor = 1);
  bool operator==(const Affine&) const = default;
};

struct Read {
  int input = 0;  // among the operation's inputs
  Shape view;     // the shape in which the input's elements are seen, so a reshape costs nothing
  std::vector<Affine> subscripts;  // one for each axis of the view
  bool padded = false;             // outside the view, the read gives zero; otherwise it never leaves it
  bool operator==(const Read&) const = default;
};

struct MergeRule;

struct Reduction {
  Op combine = Op::add;    // add, mul, max or min; total if it has a rule
  std::vector<int> loops;  // outermost first; no other reduction uses them
  /// For a reduction that carries several values: see ir/merge_rule.hpp.
  std::shared_ptr<const MergeRule> rule;
  std::vector<ExprId> later_terms;  // the first is the instruction's argument
  bool operator==(const Reduction& other) const;
};

struct Instruction {
  Op op = Op::constant;
  DType dtype = float32;  // never a half type: reads widen those and stores round to them
  std::array<ExprId, 3> args{no_expr, no_expr, no_expr};  // a reduce has its body first
  // constant: the Number's bits; index: the loop; read, reduce: the place in their list; total: which one
  int64_t payload = 0;

  Number number() const { return std::bit_cast<Number>(payload); }
  bool operator==(const Instruction&) const = default;
};

/// Made by Builder, which numbers everything in a fixed way and leaves nothing unused. Every loop of a
/// reduction has at least two steps, and no loop has exactly one.
struct Nest {
  Shape extents;  // of each loop; the first `rank` span the domain
  int rank = 0;
  std::vector<Instruction> code;  // arguments come before their users
  std::vector<Read> reads;
  std::vector<Reduction> reductions;
  std::vector<ExprId> results;  // one for each output, stored in the domain's row-major order

  std::span<const int64_t> domain() const { return {extents.data(), static_cast<size_t>(rank)}; }
  const Read& read_at(ExprId id) const { return reads[code[id].payload]; }
  const Reduction& reduction_at(ExprId id) const { return reductions[code[id].payload]; }
  bool operator==(const Nest&) const = default;
};

/// Calls `visit` on each expression that `id` uses directly, subscripts and terms included.
template <class Visit>
void for_each_argument(const Nest& nest, ExprId id, Visit&& visit) {
  const Instruction& instruction = nest.code[id];
  for (const ExprId argument : instruction.args) {
    if (argument != no_expr) visit(argument);
  }
  if (instruction.op == Op::reduce) {
    for (const ExprId term : nest.reduction_at(id).later_terms) visit(term);
  }
  if (instruction.op != Op::read) return;
  for (const Affine& subscript : nest.read_at(id).subscripts) {
    for (const Affine::Term& term : subscript.terms) visit(term.expr);
  }
}

/// One for each value that the reduce expression carries.
inline std::vector<ExprId> terms_of(const Nest& nest, ExprId reduction) {
  std::vector<ExprId> terms;
  for_each_argument(nest, reduction, [&](ExprId term) { terms.push_back(term); });
  return terms;
}

}  // namespace weft::ir
