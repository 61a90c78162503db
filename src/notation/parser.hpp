// A formula's syntax. docs/index-notation.md has the grammar.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "notation/source.hpp"
#include "weft/tensor.hpp"

namespace weft::notation {

inline constexpr size_t longest_formula = 8192;  // in bytes
inline constexpr int deepest_expression = 200;
inline constexpr int deepest_reduction = 8;

struct Term {
  enum class Kind : uint8_t {
    number,
    name,       // on its own; `resolve` makes it a number, an index or an element
    index,      // only after `resolve`
    element,    // the arguments are the subscripts
    call,       // an operator is a call of the array function that it stands for
    reduction,  // the arguments are its indices and then its body. See also `is_ranked`
  };
  Kind kind = Kind::number;
  std::string name;
  Span place;
  std::vector<Term> arguments;
  Scalar number = 0;
  bool in_parentheses = false;
  int height = 1;

  // Set by `resolve`.
  int index = 0;      // of an index: its place in the statement's list
  uint64_t uses = 0;  // the indices that its value depends on, one bit each

  bool is_call(std::string_view function) const { return kind == Kind::call && name == function; }
  /// kmin(j: body, rank) and its like are calls on a reduction of the same name, and on the rank.
  bool is_ranked() const {
    return kind == Kind::call && (name == "kmin" || name == "kmax" || name == "argkmin" || name == "argkmax");
  }
};

/// where index in first:last
struct RangeClause {
  Term index, first, last;
};

/// where size(result) = (sizes), or size(result, axis) = size
struct SizeClause {
  Span place;
  std::optional<Term> axis;
  std::vector<Term> sizes;
};

struct Statement {
  Term target;  // an element
  Term value;
  std::vector<RangeClause> ranges;
  std::vector<SizeClause> sizes;
  std::vector<size_t> rebased;  // the axes of the target that were written i + _, and now hold i
};

/// At least one statement, with local names and the text's own functions written out. A mistake raises
/// ValueError.
std::vector<Statement> parse(std::string_view text);

}  // namespace weft::notation
