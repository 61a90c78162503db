#include "notation/parser.hpp"

#include <algorithm>
#include <array>
#include <complex>
#include <memory>
#include <sstream>

#include "notation/definitions.hpp"
#include "notation/lexer.hpp"

namespace weft::notation {
namespace {

using Kind = Term::Kind;

enum Level : uint8_t { either, both, negated, compared, summed, multiplied, signed_, raised };

struct Operator {
  std::string_view symbol, function;
  Level level;
};

constexpr auto infixes = std::to_array<Operator>({
    {"or", "logical_or", either},
    {"|", "bitwise_or", either},
    {"and", "logical_and", both},
    {"&", "bitwise_and", both},
    {"==", "equal", compared},
    {"!=", "not_equal", compared},
    {"<", "less", compared},
    {"<=", "less_equal", compared},
    {">", "greater", compared},
    {">=", "greater_equal", compared},
    {"+", "add", summed},
    {"-", "subtract", summed},
    {"*", "multiply", multiplied},
    {"/", "divide", multiplied},
    {"//", "floor_divide", multiplied},
    {"%", "remainder", multiplied},
    {"^", "pow", raised},
    {"**", "pow", raised},
});

constexpr auto prefixes = std::to_array<Operator>({{"not", "logical_not", negated},
                                                   {"-", "negative", signed_},
                                                   {"+", "positive", signed_},
                                                   {"~", "bitwise_invert", signed_}});

constexpr auto reductions =
    std::to_array<std::string_view>({"sum", "prod", "max", "min", "mean", "logsumexp", "argmax", "argmin",
                                     "any", "all", "kmin", "kmax", "argkmin", "argkmax"});

class Parser {
 public:
  explicit Parser(std::string_view text) : text_(text), tokens_(tokenize(text)), definitions_(text) {}

  std::vector<Statement> statements() {
    std::vector<Statement> found;
    bool is_function = false;
    do {
      is_function = spelling(1) == "(";
      if (is_function) {
        function();
      } else {
        found.push_back(statement());
      }
      definitions_.end_statement();
      const bool separated = accept(";") || (next().starts_line && next().kind == Token::Kind::name);
      if (!separated && next().kind != Token::Kind::end) unexpected("an operator, `where` or `;`");
    } while (next().kind != Token::Kind::end);
    if (is_function) unexpected("a result, such as y[i] := f(x[i])");
    return found;
  }

 private:
  const Token& next(size_t ahead = 0) const { return tokens_[std::min(at_ + ahead, tokens_.size() - 1)]; }
  std::string_view spelling(size_t ahead = 0) const { return next(ahead).place.of(text_); }
  Span since(size_t begin) const { return {begin, tokens_[at_ - 1].place.end}; }

  bool accept(std::string_view word) {
    if (spelling() != word) return false;
    ++at_;
    return true;
  }

  void require(std::string_view word) {
    if (!accept(word)) unexpected(fmt::format("`{}`", word));
  }

  [[noreturn]] void unexpected(std::string_view wanted) const {
    if (next().kind == Token::Kind::end)
      fail_at(text_, next().place, "expected {}, but the text ends.", wanted);
    fail_at(text_, next().place, "expected {}, but found `{}`.", wanted, spelling());
  }

  [[noreturn]] void too_deep(Span place) const {
    fail_at(text_, place, "an expression may be nested at most {} deep. Split it into statements.",
            deepest_expression);
  }

  Statement statement() {
    Statement found{.target = name("the name of a result")};
    found.target.kind = Kind::element;
    if (accept("[")) found.target = finished(std::move(found.target), "]");
    require(":=");
    found.value = expression();
    for (bool has_more = accept("where"); has_more; has_more = accept(",")) clause(found);
    for (size_t axis = 0; axis < found.target.arguments.size(); ++axis) {
      Term& subscript = found.target.arguments[axis];
      if (!subscript.is_call("add") || subscript.arguments[1].kind != Kind::name ||
          subscript.arguments[1].name != "_")
        continue;
      if (subscript.arguments[0].kind != Kind::name)
        fail_at(text_, subscript.place, "`+ _` follows a lone index, as in y[i + _].");
      subscript = Term(subscript.arguments[0]);
      found.rebased.push_back(axis);
    }
    definitions_.write_out(found.target);
    definitions_.write_out(found.value);
    for (RangeClause& range : found.ranges) {
      definitions_.write_out(range.first);
      definitions_.write_out(range.last);
    }
    for (SizeClause& size : found.sizes) {
      for (Term& each : size.sizes) definitions_.write_out(each);
    }
    return found;
  }

  void function() {
    Term head = name("the name of a result");
    require("(");
    head = finished(std::move(head), ")");
    require(":=");
    Term body = expression();
    for (bool has_more = accept("where"); has_more; has_more = accept(",")) {
      const Term local = name("`name = value`");
      require("=");
      definitions_.add_local(local, expression());
    }
    definitions_.add_function(head, std::move(body));
  }

  void clause(Statement& statement) {
    Term subject = name("`index in first:last`, `size(result) = n` or `name = value`");
    if (accept("=")) return definitions_.add_local(subject, expression());
    if (subject.name != "size" || !accept("(")) {
      require("in");
      Term first = expression(summed);
      require(":");
      statement.ranges.push_back({std::move(subject), std::move(first), expression(summed)});
      return;
    }
    if (const Term of = name("the name of the result"); of.name != statement.target.name) {
      fail_at(text_, of.place, "only the size of this statement's result, {}, can be set.",
              statement.target.name);
    }
    SizeClause size;
    if (accept(",")) size.axis = expression(summed);
    require(")");
    require("=");
    if (starts_tuple()) {
      require("(");
      size.sizes = list(")");
    } else {
      size.sizes.push_back(expression(summed));
    }
    size.place = since(subject.place.begin);
    statement.sizes.push_back(std::move(size));
  }

  // Whether parentheses that open here hold a comma of their own.
  bool starts_tuple() const {
    int depth = 0;
    for (size_t ahead = 0; next(ahead).kind != Token::Kind::end; ++ahead) {
      const std::string_view word = spelling(ahead);
      depth += word == "(" ? 1 : (word == ")" ? -1 : 0);
      if (depth == 0 || (depth == 1 && word == ",")) break;
    }
    return depth == 1;
  }

  Term name(std::string_view wanted) {
    if (next().kind != Token::Kind::name) unexpected(wanted);
    const Span place = tokens_[at_++].place;
    return {.kind = Kind::name, .name = normalized(place.of(text_)), .place = place};
  }

  std::vector<Term> list(std::string_view closing) {
    std::vector<Term> items;
    while (!accept(closing)) {
      items.push_back(expression());
      if (!accept(",") && spelling() != closing) unexpected(fmt::format("`,` or `{}`", closing));
    }
    return items;
  }

  Term measured(Term term) const {
    term.place = since(term.place.begin);
    for (const Term& argument : term.arguments) term.height = std::max(term.height, argument.height + 1);
    if (term.height > deepest_expression) too_deep(tokens_[at_ - 1].place);
    return term;
  }

  Term finished(Term term, std::string_view closing) {
    term.arguments = list(closing);
    return measured(std::move(term));
  }

  Term expression(int level = either) {
    if (++depth_ > deepest_expression) too_deep(next().place);
    Term left = prefixed();
    for (bool has_compared = false;;) {
      const auto* infix = std::ranges::find(infixes, spelling(), &Operator::symbol);
      if (infix == infixes.end() || infix->level < level) break;
      if (infix->level == compared && has_compared) {
        fail_at(text_, next().place, "comparisons cannot be chained. Join them with `and`.");
      }
      has_compared = infix->level == compared;
      ++at_;
      Term call{.kind = Kind::call, .name = std::string(infix->function), .place = left.place};
      call.arguments.push_back(std::move(left));
      call.arguments.push_back(expression(infix->level == raised ? raised : infix->level + 1));
      left = measured(std::move(call));
    }
    --depth_;
    return left;
  }

  Term prefixed() {
    const auto* prefix = std::ranges::find(prefixes, spelling(), &Operator::symbol);
    if (prefix == prefixes.end()) return primary();
    Term call{.kind = Kind::call, .name = std::string(prefix->function), .place = tokens_[at_++].place};
    call.arguments.push_back(expression(prefix->level));
    return measured(std::move(call));
  }

  Term primary() {
    const Span first = next().place;
    if (next().kind == Token::Kind::number) return number();
    if (accept("(")) {
      Term inner = expression();
      require(")");
      inner.in_parentheses = true;
      inner.place = since(first.begin);
      return inner;
    }
    Term term = name("a value");
    if (accept("[")) {
      term.kind = Kind::element;
      return finished(std::move(term), "]");
    }
    if (!accept("(")) return term;
    const bool reduces = std::ranges::count(reductions, term.name) > 0;
    if (starts_indices()) {
      if (reduces) return reduction(std::move(term));
      fail_at(text_, first,
              "{} is not a reduction. Those are sum, prod, max, min, mean, logsumexp, argmax, argmin, any, "
              "all, kmin, kmax, argkmin and argkmax.",
              term.name);
    }
    term.kind = Kind::call;
    term = finished(std::move(term), ")");
    const bool compares_two = (term.name == "max" || term.name == "min") && term.arguments.size() == 2;
    if (reduces && !compares_two) {
      fail_at(text_, first, "a reduction names its indices first, as in {}(k: x[k]).", term.name);
    }
    if (compares_two) term.name += "imum";
    return term;
  }

  bool starts_indices() const {
    size_t ahead = 0;
    while (next(ahead).kind == Token::Kind::name && spelling(ahead + 1) == ",") ahead += 2;
    return next(ahead).kind == Token::Kind::name && spelling(ahead + 1) == ":";
  }

  Term reduction(Term term) {
    if (++reduction_depth_ > deepest_reduction) {
      fail_at(text_, term.place, "reductions may be nested at most {} deep. Split them into statements.",
              deepest_reduction);
    }
    term.kind = Kind::reduction;
    do {
      Term index = name("an index");
      if (std::ranges::count(term.arguments, index.name, &Term::name) > 0) {
        fail_at(text_, index.place, "{} is listed twice.", index.name);
      }
      term.arguments.push_back(std::move(index));
    } while (accept(","));
    require(":");
    term.arguments.push_back(expression());
    Term ranked{.kind = Kind::call, .name = term.name, .place = term.place};
    if (ranked.is_ranked()) {
      if (term.arguments.size() > 2 || !accept(","))
        fail_at(text_, term.place,
                "{0} takes one index, a body and a rank, as in y[r] := {0}(j: x[j], r) where r in 0:3.",
                term.name);
      ranked.arguments.push_back(measured(std::move(term)));
      ranked.arguments.push_back(expression());
      term = std::move(ranked);
    }
    require(")");
    --reduction_depth_;
    return measured(std::move(term));
  }

  Term number() {
    const bool is_imaginary = spelling().ends_with('j');
    const std::string_view digits = spelling().substr(0, spelling().size() - (is_imaginary ? 1 : 0));
    Term term{.place = tokens_[at_++].place};
    const auto read = [&](auto value) {
      // Apple's library has no from_chars for floating types.
      std::istringstream stream{std::string(digits)};
      stream.imbue(std::locale::classic());
      const bool is_read = stream >> value && stream.eof();
      if (!is_read || (value == 0 && digits.find_first_of("123456789") < digits.find_first_of("eE"))) {
        fail_at(text_, term.place, "this is not a number that fits in 64 bits.");
      }
      return Scalar(value);
    };
    term.number = digits.find_first_of(".eE") == std::string_view::npos ? read(int64_t{}) : read(double{});
    if (is_imaginary) term.number = std::complex(0.0, term.number.real());
    return term;
  }

  std::string_view text_;
  std::vector<Token> tokens_;
  Definitions definitions_;
  size_t at_ = 0;
  int depth_ = 0;
  int reduction_depth_ = 0;
};

}  // namespace

std::vector<Statement> parse(std::string_view text) {
  if (text.size() > longest_formula) {
    fail<ValueError>(
        "formula: the text has {} bytes, but at most {} are allowed. Split it into several formulas.",
        text.size(), longest_formula);
  }
  return Parser(text).statements();
}

}  // namespace weft::notation
