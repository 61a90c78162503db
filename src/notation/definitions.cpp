#include "notation/definitions.hpp"

#include <algorithm>
#include <span>

namespace weft::notation {
namespace {

int count_terms(const Term& term) {
  int count = 1;
  for (const Term& argument : term.arguments) count += count_terms(argument);
  return count;
}

}  // namespace

void Definitions::add_function(const Term& head, Term body) {
  Function function;
  for (const Term& parameter : head.arguments) {
    if (parameter.kind != Term::Kind::name || std::ranges::count(function.parameters, parameter.name) > 0)
      fail_at(text_, parameter.place, "the parameters of a function must be different names.");
    function.parameters.push_back(parameter.name);
  }
  write_out(body);
  function.body = std::move(body);
  if (!functions_.emplace(head.name, std::move(function)).second)
    fail_at(text_, head.place, "{} is defined twice.", head.name);
}

void Definitions::add_local(const Term& name, Term value) {
  if (!locals_.emplace(name.name, std::move(value)).second)
    fail_at(text_, name.place, "{} is defined twice.", name.name);
}

void Definitions::replace(Term& term, const Term& value) {
  terms_ += count_terms(value);
  if (terms_ > most_terms) {
    fail_at(text_, term.place,
            "with its names and functions written out, a formula may have at most {} terms. Make some of "
            "them statements.",
            most_terms);
  }
  term = value;
  term.in_parentheses = true;
}

void Definitions::write_out(Term& term, int depth, int reductions) {
  reductions += term.kind == Term::Kind::reduction ? 1 : 0;
  if (depth > deepest_expression || reductions > deepest_reduction) {
    fail_at(text_, term.place,
            "written out, this is nested too deep: the limits are {} for expressions and {} for reductions.",
            deepest_expression, deepest_reduction);
  }
  if (const auto local = locals_.find(term.name); term.kind == Term::Kind::name && local != locals_.end()) {
    if (std::ranges::count(open_locals_, term.name) > 0)
      fail_at(text_, term.place, "{} is defined by itself.", term.name);
    open_locals_.push_back(term.name);
    replace(term, local->second);
    write_out(term, depth + 1, reductions);
    return open_locals_.pop_back();
  }
  if (term.kind == Term::Kind::reduction) {
    for (const Term& index : std::span(term.arguments).first(term.arguments.size() - 1)) {
      if (locals_.contains(index.name))
        fail_at(text_, index.place, "{} is both an index and a local name. Rename one of them.", index.name);
    }
  }
  for (Term& argument : term.arguments) write_out(argument, depth + 1, reductions);
  const auto found = functions_.find(term.name);
  if (term.kind != Term::Kind::call || found == functions_.end()) return;
  const auto& [parameters, body] = found->second;
  if (parameters.size() != term.arguments.size())
    fail_at(text_, term.place, "{} takes {} arguments, not {}.", term.name, parameters.size(),
            term.arguments.size());
  Values values;
  for (size_t i = 0; i < parameters.size(); ++i) values[parameters[i]] = std::move(term.arguments[i]);
  replace(term, body);
  substitute(term, std::move(values));
  // All is written out by now, so this only checks the depth.
  Definitions(text_).write_out(term, depth, reductions);
}

void Definitions::substitute(Term& term, Values values) {
  if (term.kind == Term::Kind::reduction) {
    // The function's own indices must not catch those in its arguments. No name in a text has a dot.
    for (const Term& index : std::span(term.arguments).first(term.arguments.size() - 1))
      values[index.name] = {.kind = Term::Kind::name,
                            .name = fmt::format("{}.{}", index.name, ++renamed_),
                            .place = index.place};
  }
  const auto found = values.find(term.name);
  if (found != values.end() && term.kind == Term::Kind::name) return replace(term, found->second);
  if (found != values.end() && term.kind == Term::Kind::element) {
    if (found->second.kind != Term::Kind::name)
      fail_at(text_, found->second.place,
              "the function gives {} subscripts, so this must be the name of an array.", term.name);
    term.name = found->second.name;
  }
  for (Term& argument : term.arguments) substitute(argument, values);
}

}  // namespace weft::notation
