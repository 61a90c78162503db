// From statements to a Graph of loop nests.
#pragma once

#include "notation/reductions.hpp"
#include "notation/resolve.hpp"

namespace weft::notation {

/// One statement as expressions. It has a loop for each index, whose sources are the symbols' values.
class Translation {
 public:
  Translation(std::string_view text, const Resolved& resolved, const Symbols& symbols,
              const NamedFunctions& functions, Tables tables);

  ir::Builder& builder() { return builder_; }
  /// For each index, its loop, which counts from 0.
  const ir::Exprs& loops() const { return loops_; }
  const Value& value() const { return value_; }
  Type type() const { return {value_.dtype, resolved_.shape}; }

  /// Whether the left is no more than one index for each axis, so that nothing is added up there.
  bool fills_each_element_once() const;
  /// Reads `source`, which has the result's shape and by default its type, at the subscripts on the left.
  ir::Expr at_target(ir::ValueId source, std::optional<DType> dtype = {});
  /// Whether its expressions are the formula as it was written: real, and with no search among them.
  bool is_as_written() const;
  /// Adds the node that computes the result.
  ir::ValueId store(ir::Graph& graph);

 private:
  Value translate(const Term& term);
  Value operand(const Term& term);
  Value call(const Term& term, std::string_view function, std::vector<Value> arguments) const;
  Value reduction(const Term& term);
  Value ranked(const Term& term);
  ir::ValueId add_into_place(ir::Graph& graph, const ir::Exprs& domain, ir::Expr value, DType dtype);
  Value element(const Term& term, const Symbol& symbol);
  ir::Expr integer(const Term& term);
  ir::Expr subscript(const Term& term, int64_t size);

  std::string_view text_;
  const Resolved& resolved_;
  const Symbols& symbols_;
  const NamedFunctions& functions_;
  Tables tables_;
  bool has_ranks_ = false;
  DType real_ = default_dtype();
  ir::Builder builder_;
  ir::Exprs loops_;
  Value value_;
};

struct Lowered {
  struct Step {
    Resolved resolved;
    Symbols symbols;  // as the statement sees them
  };
  ir::Graph graph;  // from the operands that are not numbers, in the order given, to the result
  std::vector<Step> steps;
  NamedFunctions functions;
};

/// The operands' `value` is assigned here.
Lowered lower(std::string_view text, const std::vector<Statement>& statements,
              const std::vector<std::pair<std::string, Symbol>>& operands, const NamedFunctions& functions);

}  // namespace weft::notation
