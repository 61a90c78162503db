// The identities that a Builder applies as it goes. None changes a result by more than a few roundings.
#include <cmath>

#include "ir/analysis.hpp"
#include "ir/builder.hpp"

namespace weft::ir {
namespace {

Expr power_by_squaring(Expr a, int exponent) {
  if (exponent == 1) return a;
  const Expr root = power_by_squaring(a, exponent / 2);
  return exponent % 2 == 0 ? root * root : root * root * a;
}

Expr small_power(Expr a, double exponent) {
  // Each squaring doubles the error so far.
  constexpr double largest = 32;
  const bool is_small = std::abs(exponent) <= largest && exponent == std::trunc(exponent);
  if (exponent == 0) return a.like(1);
  if (is_small && exponent > 0) return power_by_squaring(a, static_cast<int>(exponent));
  if (!is_floating(a.dtype())) return {};
  // With the reciprocal last, the derivative would overflow long before its value does.
  if (is_small) return power_by_squaring(1 / a, static_cast<int>(-exponent));
  if (exponent == 0.5) return apply(Op::sqrt, a);
  return exponent == -0.5 ? 1 / apply(Op::sqrt, a) : Expr{};
}

std::optional<bool> decided(Op op, Range a, Range b) {
  if (op == Op::lt && (a.high < b.low || a.low >= b.high)) return a.high < b.low;
  if (op == Op::le && (a.high <= b.low || a.low > b.high)) return a.high <= b.low;
  if ((op == Op::eq || op == Op::ne) && (a.high < b.low || a.low > b.high)) return op == Op::ne;
  return std::nullopt;
}

}  // namespace

Expr Builder::simplified(Op op, Expr a, Expr b, Expr c) {
  const Instruction inner = nest_.code[a.id];
  switch (op) {
    case Op::select:
      if (const auto condition = constant_value(a)) return condition->integer != 0 ? b : c;
      return b.id == c.id ? b : Expr{};
    case Op::neg:
    case Op::bit_not: return inner.op == op ? Expr{this, inner.args[0]} : Expr{};
    case Op::round_float16:
    case Op::round_bfloat16: {
      const DType half = op == Op::round_float16 ? float16 : bfloat16;
      const bool was_read = inner.op == Op::read && sources_[nest_.read_at(a.id).input].type.dtype == half;
      return inner.op == op || was_read ? a : Expr{};
    }
    case Op::relu:
      // Outermost, the rounding is most likely that of a store.
      if (inner.op != Op::round_float16 && inner.op != Op::round_bfloat16) return {};
      return apply(inner.op, apply(op, {this, inner.args[0]}));
    case Op::after: return {};
    default: break;
  }
  if (b.empty()) return {};
  if (!is_floating(a.dtype())) return simplified_integer(op, a, b);
  if (op == Op::lt) {
    // A difference has the sign of the comparison, also among infinities and the smallest numbers.
    const Instruction other = nest_.code[b.id];
    const auto is_zero = [](const Instruction& x) { return x.op == Op::constant && x.number().real == 0; };
    if (inner.op == Op::sub && is_zero(other)) return Expr{this, inner.args[0]} < Expr{this, inner.args[1]};
    if (other.op == Op::sub && is_zero(inner)) return Expr{this, other.args[1]} < Expr{this, other.args[0]};
  }
  if (op == Op::chain && inner.op == Op::constant) return inner.number().real == 0 ? a.like(0) : a * b;
  const std::optional<Number> number = constant_value(b);
  return number ? simplified_real(op, a, number->real) : Expr{};
}

Expr Builder::simplified_real(Op op, Expr a, double b) {
  switch (op) {
    case Op::add: return b == 0 && std::signbit(b) ? a : Expr{};
    case Op::sub: return b == 0 && !std::signbit(b) ? a : Expr{};
    case Op::mul: return b == 1 ? a : Expr{};
    case Op::scale:
      if (b == 0) return a.like(0);
      return std::isfinite(b) ? a * b : Expr{};
    case Op::chain: return std::isfinite(b) ? a * b : Expr{};
    case Op::div: {
      int exponent = 0;
      const bool exact = std::fabs(std::frexp(b, &exponent)) == 0.5 && std::abs(exponent) < 100;
      return exact ? a * (1 / b) : Expr{};
    }
    case Op::pow: return small_power(a, b);
    default: return {};
  }
}

Expr Builder::simplified_integer(Op op, Expr a, Expr b) {
  if (a.id == b.id) {
    if (is_comparison(op)) return integer(op == Op::eq || op == Op::le ? 1 : 0, bool_);
    if (op == Op::sub) return a.like(0);
  }
  if (const std::optional<Number> number = constant_value(b)) {
    const int64_t value = number->integer;
    const bool keeps_on_zero = op == Op::add || op == Op::sub || (op >= Op::bit_or && op <= Op::shift_right);
    if (value == 0 && keeps_on_zero) return a;
    if (value == 0 && (op == Op::mul || op == Op::bit_and)) return b;
    if (value == 1 && (op == Op::mul || op == Op::floor_div)) return a;
    if (value == 1 && a.dtype() == bool_ && (op == Op::bit_and || op == Op::bit_or))
      return op == Op::bit_and ? a : b;
    if (op == Op::pow) return small_power(a, static_cast<double>(value));
    if ((op == Op::floor_div || op == Op::mod) && value > 0 && a.dtype() == int64) {
      return simplified_division(op, a, value);
    }
  }
  if (!is_comparison(op) && !is_check(op) && op != Op::max && op != Op::min) return {};
  const std::optional<Range> left = range_of(nest_, a.id);
  const std::optional<Range> right = range_of(nest_, b.id);
  if (!left || !right) return {};
  if (is_check(op)) return left->low >= 0 && left->high < right->low ? a : Expr{};
  const std::optional<bool> holds = decided(is_comparison(op) ? op : Op::le, *left, *right);
  if (!holds) return {};
  if (is_comparison(op)) return integer(*holds ? 1 : 0, bool_);
  return *holds == (op == Op::min) ? a : b;
}

// (divisor * q + r) / divisor is q, if r stays between two multiples of the divisor.
Expr Builder::simplified_division(Op op, Expr a, int64_t divisor) {
  if (!range_of(nest_, a.id)) return {};
  const Affine whole = to_affine(a);
  Affine quotient;
  Affine rest{.constant = whole.constant};
  for (const auto& [expr, coefficient] : whole.terms) {
    if (coefficient % divisor == 0) {
      quotient.terms.push_back({expr, coefficient / divisor});
    } else {
      rest.terms.push_back({expr, coefficient});
    }
  }
  const std::optional<Range> range = range_of(nest_, rest);
  if (!range) return {};
  const auto divide = [&](int64_t x) { return x / divisor - (x % divisor < 0 ? 1 : 0); };
  if (divide(range->low) != divide(range->high)) {
    if (quotient.terms.empty()) return {};
    const Expr own = apply(op, from_affine(rest), integer(divisor));
    return op == Op::floor_div ? from_affine(quotient) + own : own;
  }
  quotient.constant = divide(range->low);
  rest.add({.constant = quotient.constant}, -divisor);
  return from_affine(op == Op::floor_div ? quotient : rest);
}

}  // namespace weft::ir
