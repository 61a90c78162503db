#include "ir/rounding.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>

#include "ir/derivative.hpp"
#include "ir/tabulate.hpp"

namespace weft::ir {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr double special_function_units = 4;

// Two evaluations differ by at most relative * |value| + absolute. The first part costs nothing to find.
struct Slack {
  double relative = 0;
  Expr absolute;
  bool nonnegative = false;  // of the value: sums of such values do not cancel

  bool is_exact() const { return relative == 0 && absolute.empty(); }
};

double unit(DType dtype) {
  return dtype == float64 ? std::numeric_limits<double>::epsilon() : std::numeric_limits<float>::epsilon();
}

Expr magnitude(Expr value) { return value ? apply(Op::abs, value) : value; }
Expr plus(Expr a, Expr b) { return a && b ? a + b : (a ? a : b); }
Expr if_finite(Expr value) { return select(value < infinity, value, 0.0); }

Expr total(const Slack& slack, Expr value) {
  return plus(slack.absolute, slack.relative == 0 ? Expr{} : magnitude(value) * slack.relative);
}

class Slacks {
 public:
  explicit Slacks(Builder& builder) : builder_(builder) {}

  Slack of(Expr value) {
    if (value.empty() || !is_floating(value.dtype())) return {};
    if (const auto found = known_.find(value.id); found != known_.end()) return found->second;
    return known_[value.id] = find(value);
  }

 private:
  Slack find(Expr value) {
    const Instruction instruction = builder_.draft().code[value.id];
    const Op op = instruction.op;
    if (op == Op::constant) return {.nonnegative = instruction.number().real >= 0};
    if (op == Op::read) return {};
    std::array<Expr, 3> arguments;
    for (size_t i = 0; i < arguments.size(); ++i) arguments[i] = {&builder_, instruction.args[i]};
    if (op == Op::reduce) return of_reduction(value, arguments[0]);
    if (op == Op::select) return of_choice(arguments[1], arguments[2]);
    if (op == Op::max || op == Op::min) return of_choice(arguments[0], arguments[1]);
    return arity(op) == 1 ? of_unary(op, arguments[0], value) : of_binary(op, arguments, value);
  }

  Slack of_choice(Expr first, Expr second) {
    const Slack a = of(first);
    const Slack b = of(second);
    return {std::max(a.relative, b.relative), plus(a.absolute, b.absolute), a.nonnegative && b.nonnegative};
  }

  Slack of_unary(Op op, Expr argument, Expr value) {
    const Slack a = of(argument);
    const double own = a.is_exact() ? 0 : unit(value.dtype());
    switch (op) {
      case Op::stop_gradient: return a;
      case Op::neg: return {a.relative, a.absolute};
      case Op::abs:
      case Op::relu: return {a.relative, a.absolute, true};
      case Op::cast: return {a.relative + own, a.absolute ? cast(a.absolute, value.dtype()) : Expr{}};
      case Op::round_float16: return {a.relative + own * 0x1p13, a.absolute};
      case Op::round_bfloat16: return {a.relative + own * 0x1p16, a.absolute};
      case Op::sqrt: {
        if (a.absolute.empty()) return {a.relative + own, {}, true};
        const Expr by_slope = pull_back(op, 0, {argument}, value, a.absolute);
        return {a.relative + own, apply(Op::min, by_slope, apply(Op::sqrt, a.absolute)), true};
      }
      default: break;
    }
    if (op < Op::sqrt) return {};
    return {special_function_units * unit(value.dtype()),
            carried(op, {argument}, value, {total(a, argument)}), op == Op::exp || op == Op::sigmoid};
  }

  Slack of_binary(Op op, const std::array<Expr, 3>& arguments, Expr value) {
    const Slack a = of(arguments[0]);
    const Slack b = of(arguments[1]);
    const double own = unit(value.dtype());
    const bool nonnegative = a.nonnegative && b.nonnegative;
    // Even a product of exact values has a unit of slack, as a sum may take it unrounded.
    if (op == Op::mul || op == Op::scale || op == Op::chain || op == Op::div) {
      return {a.relative + b.relative + own, carried(op, arguments, value, {a.absolute, b.absolute}),
              nonnegative || arguments[0].id == arguments[1].id};
    }
    const bool is_sum = op == Op::add || op == Op::sub;
    if (is_sum && a.is_exact() && b.is_exact()) return {.nonnegative = nonnegative && op == Op::add};
    if (op == Op::add && nonnegative) {
      return {std::max(a.relative, b.relative) + own, plus(a.absolute, b.absolute), true};
    }
    return {(is_sum ? 1 : special_function_units) * own,
            carried(op, arguments, value, {total(a, arguments[0]), total(b, arguments[1])})};
  }

  // What the arguments' errors become, to first order.
  static Expr carried(Op op, const std::array<Expr, 3>& arguments, Expr value, std::array<Expr, 2> errors) {
    Expr sum;
    for (const int i : {0, 1}) {
      if (errors[i]) sum = plus(sum, magnitude(pull_back(op, i, arguments, value, errors[i])));
    }
    return sum;
  }

  Slack of_reduction(Expr value, Expr body) {
    const Reduction reduction = builder_.draft().reduction_at(value.id);
    const Exprs loops = indices_of(builder_, loops_of(reduction));
    const auto terms = static_cast<double>(points(builder_.draft(), loops_of(reduction)));
    Slack slack = of(body);
    Op gathers = Op::add;
    if (reduction.combine == Op::add) {
      // The roundings of a long sum mostly cancel; their worst case would make ties of clear winners.
      slack.relative += std::min(terms, 2 * std::sqrt(terms)) * unit(value.dtype());
      if (!slack.nonnegative) slack = {.absolute = total(slack, body)};
    } else if (reduction.combine == Op::mul) {
      slack.relative = terms * (slack.relative + unit(value.dtype()));
      if (slack.absolute) slack.absolute = magnitude(apply(Op::scale, slack.absolute / body, value));
    } else {
      gathers = Op::max;
    }
    if (slack.absolute) slack.absolute = builder_.reduce(gathers, loops, if_finite(slack.absolute));
    return slack;
  }

  Builder& builder_;
  std::map<ExprId, Slack> known_;
};

}  // namespace

Expr winning_margin(Op combine, const Exprs& loops, Expr body, Expr extreme) {
  Builder& builder = *body.builder;
  Slack slack = Slacks(builder).of(body);
  if (slack.is_exact()) return {};
  if (slack.absolute) {
    // Only the winner's slack matters. It is doubled because this evaluation may be off by as much, too.
    const Expr surely = builder.reduce(combine, loops, relaxed(combine, body, 2 * if_finite(slack.absolute)));
    slack.absolute = magnitude(extreme - surely);
  }
  return if_finite(total(slack, extreme));
}

}  // namespace weft::ir
