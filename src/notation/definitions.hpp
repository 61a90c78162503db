// Local names and the functions that a text defines. Each use is replaced by what it stands for.
#pragma once

#include <map>

#include "notation/parser.hpp"

namespace weft::notation {

inline constexpr int most_terms = 20000;  // in a text, once all is written out

class Definitions {
 public:
  explicit Definitions(std::string_view text) : text_(text) {}

  /// `head` is a call on the parameters. The body may use the functions before it.
  void add_function(const Term& head, Term body);
  /// It holds until `end_statement`, also in the other local names.
  void add_local(const Term& name, Term value);
  void end_statement() { locals_.clear(); }

  void write_out(Term& term) { write_out(term, 0, 0); }

 private:
  struct Function {
    std::vector<std::string> parameters;
    Term body;
  };
  using Values = std::map<std::string, Term>;

  void write_out(Term& term, int depth, int reductions);
  void substitute(Term& term, Values values);
  void replace(Term& term, const Term& value);

  std::string_view text_;
  std::map<std::string, Function> functions_;
  Values locals_;
  std::vector<std::string> open_locals_;
  int terms_ = 0, renamed_ = 0;
};

}  // namespace weft::notation
