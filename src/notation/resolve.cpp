#include "notation/resolve.hpp"

#include <algorithm>
#include <bit>
#include <limits>
#include <numbers>
#include <ranges>
#include <set>

namespace weft::notation {
namespace {

using Kind = Term::Kind;

std::optional<Scalar> named_constant(std::string_view name) {
  if (name == "pi" || name == "π") return std::numbers::pi;
  if (name == "inf") return std::numeric_limits<double>::infinity();
  if (name == "nan") return std::numeric_limits<double>::quiet_NaN();
  if (name == "true" || name == "false") return name == "true";
  return std::nullopt;
}

class Resolver {
 public:
  Resolver(std::string_view text, const Statement& statement, const Symbols& symbols)
      : text_(text), symbols_(symbols), result_{statement} {}

  Resolved run() {
    Statement& statement = result_.statement;
    for (RangeClause& clause : statement.ranges) {
      visit(clause.first);
      visit(clause.last);
    }
    for (SizeClause& clause : statement.sizes) {
      if (clause.axis) visit(*clause.axis);
      for (Term& size : clause.sizes) visit(size);
    }
    for (const RangeClause& clause : statement.ranges) candidates_.insert(clause.index.name);
    collect(statement.target, false);
    collect(statement.value, false);
    for (const Term& subscript : statement.target.arguments) {
      if (subscript.kind == Kind::name) check_index_name(subscript);
    }
    visit_arguments(statement.target);
    visit(statement.value);
    sum_implicitly(statement.value, statement.value.uses & ~statement.target.uses);
    return std::move(result_);
  }

 private:
  // A name that stands in some subscript may be an index, wherever else it stands.
  void collect(const Term& term, bool in_subscript) {
    if (term.kind == Kind::name && in_subscript) candidates_.insert(term.name);
    if (term.is_ranked()) collect(term.arguments[1], true);
    for (const Term& argument : term.arguments) {
      collect(argument, term.kind == Kind::element || (in_subscript && !is_boundary_fill(term, argument)));
    }
  }

  static bool is_boundary_fill(const Term& call, const Term& argument) {
    return call.is_call("pad") && &argument != call.arguments.data();
  }

  const Symbol* scalar_named(const std::string& name) const {
    const auto found = symbols_.find(name);
    return found != symbols_.end() && found->second.type.shape.empty() ? &found->second : nullptr;
  }

  void check_index_name(const Term& name) const {
    if (scalar_named(name.name) == nullptr) return;
    fail_at(text_, name.place, "{} is both an index and a scalar. Rename one of them.", name.name);
  }

  int add_index(const Term& name) {
    if (result_.indices.size() == most_indices) {
      fail_at(text_, name.place, "a statement may have at most {} indices. Split it.", most_indices);
    }
    result_.indices.push_back({name.name, name.place});
    return static_cast<int>(result_.indices.size() - 1);
  }

  static void make_index(Term& term, int index) {
    term.kind = Kind::index;
    term.index = index;
    term.uses = uint64_t{1} << index;
  }

  void visit_arguments(Term& term) {
    for (Term& argument : term.arguments) {
      visit(argument);
      term.uses |= argument.uses;
    }
  }

  void visit(Term& term) {
    if (term.kind == Kind::name) return visit_name(term);
    if (term.kind == Kind::reduction) return visit_reduction(term);
    if (term.kind == Kind::element) check_element(term);
    visit_arguments(term);
  }

  void visit_name(Term& term) {
    for (const int index : std::views::reverse(reduced_)) {
      if (result_.indices[index].name == term.name) return make_index(term, index);
    }
    const Symbol* scalar = scalar_named(term.name);
    if (scalar == nullptr && candidates_.contains(term.name)) {
      if (!free_.contains(term.name)) free_[term.name] = add_index(term);
      return make_index(term, free_[term.name]);
    }
    const bool is_given = symbols_.contains(term.name);
    const std::optional<Scalar> constant = is_given ? std::nullopt : named_constant(term.name);
    if (!constant) return check_element(term);
    term.kind = Kind::number;
    term.number = *constant;
  }

  void check_element(Term& term) const {
    const auto found = symbols_.find(term.name);
    if (found == symbols_.end()) {
      std::string known;
      for (const auto& [name, symbol] : symbols_)
        known += (known.empty() ? "The known names are " : ", ") + name;
      fail_at(text_, term.place, "{} is unknown. {}. Pass it as an operand.", term.name,
              known.empty() ? "No operand was given" : known);
    }
    const Symbol& symbol = found->second;
    if (symbol.type.shape.size() != term.arguments.size()) {
      fail_at<ShapeError>(text_, term.place, "{} has the shape {}, so it takes {} subscripts, not {}.",
                          term.name, shape_text(symbol.type.shape), symbol.type.shape.size(),
                          term.arguments.size());
    }
    term.kind = symbol.number ? Kind::number : Kind::element;
    term.number = symbol.number.value_or(0);
  }

  void visit_reduction(Term& term) {
    const size_t outer = reduced_.size();
    uint64_t own = 0;
    for (Term& name : std::span(term.arguments).first(term.arguments.size() - 1)) {
      check_index_name(name);
      make_index(name, reduced_.emplace_back(add_index(name)));
      own |= name.uses;
    }
    visit(term.arguments.back());
    term.uses = term.arguments.back().uses & ~own;
    reduced_.resize(outer);
  }

  // In `A[i,k] * x[k] + b[i]`, nobody can tell whether b is meant to be added once or for each k.
  void check_terms(const Term& term, uint64_t summed) const {
    if ((term.is_call("add") || term.is_call("subtract")) && !term.in_parentheses) {
      for (const Term& argument : term.arguments) check_terms(argument, summed);
    } else if (const uint64_t missing = summed & ~term.uses; missing != 0) {
      fail_at(
          text_, term.place,
          "{0} is summed, as it is not on the left, but this term lacks it. Write sum({0}: …) around what "
          "is to be summed.",
          result_.indices[std::countr_zero(missing)].name);
    }
  }

  void sum_implicitly(Term& value, uint64_t summed) const {
    if (summed == 0) return;
    check_terms(value, summed);
    Term sum{.kind = Kind::reduction, .name = "sum", .place = value.place, .uses = value.uses & ~summed};
    for (; summed != 0; summed &= summed - 1)
      make_index(sum.arguments.emplace_back(), std::countr_zero(summed));
    sum.arguments.push_back(std::move(value));
    value = std::move(sum);
  }

  std::string_view text_;
  const Symbols& symbols_;
  Resolved result_;
  std::set<std::string> candidates_;
  std::map<std::string, int> free_;
  std::vector<int> reduced_;  // by the enclosing reductions
};

}  // namespace

Resolved resolve(std::string_view text, const Statement& statement, const Symbols& symbols) {
  return Resolver(text, statement, symbols).run();
}

bool is_boundary_rule(const Term& subscript) {
  const size_t count = subscript.arguments.size();
  if (subscript.is_call("pad")) return count == 1 || count == 2;
  return (subscript.is_call("clamp") || subscript.is_call("mod")) && count == 1;
}

}  // namespace weft::notation
