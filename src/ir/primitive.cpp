#include "ir/primitive.hpp"

#include <array>
#include <cmath>
#include <limits>
#include <numbers>

#include "core/check.hpp"
#include "core/type.hpp"
#include "ir/graph.hpp"

namespace weft::ir {
namespace {

constexpr std::array names{"constant",
                           "index",
                           "read",
                           "composite",
                           "reduce",
                           "total",
                           "cast",
                           "round_float16",
                           "round_bfloat16",
                           "bits",
                           "stop_gradient",
                           "neg",
                           "abs",
                           "bit_not",
                           "floor",
                           "ceil",
                           "round",
                           "trunc",
                           "sqrt",
                           "exp",
                           "expm1",
                           "log",
                           "log1p",
                           "sin",
                           "cos",
                           "tan",
                           "asin",
                           "acos",
                           "atan",
                           "sinh",
                           "cosh",
                           "tanh",
                           "asinh",
                           "acosh",
                           "atanh",
                           "erf",
                           "relu",
                           "sigmoid",
                           "gelu",
                           "gelu_slope",
                           "add",
                           "sub",
                           "mul",
                           "scale",
                           "chain",
                           "div",
                           "floor_div",
                           "mod",
                           "pow",
                           "atan2",
                           "copysign",
                           "nextafter",
                           "max",
                           "min",
                           "bit_and",
                           "bit_or",
                           "bit_xor",
                           "shift_left",
                           "shift_right",
                           "eq",
                           "ne",
                           "lt",
                           "le",
                           "random",
                           "check_index",
                           "check_label",
                           "after",
                           "select"};
static_assert(names.size() == static_cast<size_t>(Op::select) + 1);

double normal_cdf(double x) { return 0.5 * std::erfc(-x / std::numbers::sqrt2); }
double normal_pdf(double x) {
  return std::exp(-0.5 * x * x) * std::numbers::inv_sqrtpi / std::numbers::sqrt2;
}
double scale(double a, double b) { return a == 0 || b == 0 ? 0 : a * b; }

double real_mod(double a, double b) {
  const double rest = std::fmod(a, b);
  if (rest == 0) return std::copysign(0.0, b);
  return (rest < 0) != (b < 0) ? rest + b : rest;
}

// Through the remainder, since a / b may round up to a whole number.
double real_floor_div(double a, double b) {
  if (b == 0 || !std::isfinite(a)) return a / b;
  const double rest = std::fmod(a, b);
  const double whole = std::nearbyint((a - rest) / b) - (rest != 0 && (rest < 0) != (b < 0) ? 1 : 0);
  return whole == 0 ? std::copysign(0.0, a / b) : whole;
}

double on_reals(Op op, DType dtype, double a, double b) {
  switch (op) {
    case Op::neg: return -a;
    case Op::abs: return std::fabs(a);
    case Op::floor: return std::floor(a);
    case Op::ceil: return std::ceil(a);
    case Op::round: return std::nearbyint(a);
    case Op::trunc: return std::trunc(a);
    case Op::sqrt: return std::sqrt(a);
    case Op::exp: return std::exp(a);
    case Op::expm1: return std::expm1(a);
    case Op::log: return std::log(a);
    case Op::log1p: return std::log1p(a);
    case Op::sin: return std::sin(a);
    case Op::cos: return std::cos(a);
    case Op::tan: return std::tan(a);
    case Op::asin: return std::asin(a);
    case Op::acos: return std::acos(a);
    case Op::atan: return std::atan(a);
    case Op::sinh: return std::sinh(a);
    case Op::cosh: return std::cosh(a);
    case Op::tanh: return std::tanh(a);
    case Op::asinh: return std::asinh(a);
    case Op::acosh: return std::acosh(a);
    case Op::atanh: return std::atanh(a);
    case Op::erf: return std::erf(a);
    case Op::relu: return a < 0 ? 0 : a;
    case Op::sigmoid: return 1 / (1 + std::exp(-a));
    case Op::gelu: return std::isnan(a) ? a : scale(a, normal_cdf(a));
    case Op::gelu_slope: return normal_cdf(a) + scale(a, normal_pdf(a));
    case Op::add: return a + b;
    case Op::sub: return a - b;
    case Op::mul: return a * b;
    case Op::scale: return scale(a, b);
    case Op::chain: return a == 0 ? 0 : a * b;
    case Op::div: return a / b;
    case Op::floor_div: return real_floor_div(a, b);
    case Op::mod: return real_mod(a, b);
    case Op::pow: return std::pow(a, b);
    case Op::atan2: return std::atan2(a, b);
    case Op::copysign: return std::copysign(a, b);
    case Op::nextafter:
      if (dtype == float64) return std::nextafter(a, b);
      return std::nextafter(static_cast<float>(a), static_cast<float>(b));
    case Op::max: return a > b || std::isnan(a) ? a : b;
    case Op::min: return a < b || std::isnan(a) ? a : b;
    default: internal_error("a primitive was given floating arguments that it does not take");
  }
}

// A negative power of anything but 1 or -1 truncates to 0.
uint64_t integer_power(int64_t base, int64_t exponent) {
  if (exponent < 0) return base == 1 || base == -1 ? ((exponent & 1) != 0 ? base : 1) : 0;
  uint64_t result = 1;
  for (uint64_t square = base; exponent != 0; exponent >>= 1, square *= square) {
    if ((exponent & 1) != 0) result *= square;
  }
  return result;
}

int64_t checked(int64_t value, int64_t size, int64_t least) {
  if (value < least || value >= size) raise({.raised = 1, .value = value, .size = size});
  return value < 0 ? value + size : value;
}

// Unsigned, so that it wraps.
uint64_t on_integers(Op op, DType dtype, int64_t a, int64_t b) {
  const auto x = static_cast<uint64_t>(a);
  const auto y = static_cast<uint64_t>(b);
  const bool shifts_out = y >= static_cast<uint64_t>(8 * itemsize(dtype));
  switch (op) {
    case Op::neg: return -x;
    case Op::abs: return a < 0 ? -x : x;
    case Op::bit_not: return dtype == bool_ ? x ^ 1 : ~x;
    case Op::add: return x + y;
    case Op::sub: return x - y;
    case Op::mul: return x * y;
    case Op::floor_div:
      if (b == 0 || b == -1) return x * y;
      return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
    case Op::mod:
      if (b == 0 || b == -1) return 0;
      return a % b + (a % b != 0 && (a < 0) != (b < 0) ? b : 0);
    case Op::pow: return integer_power(a, b);
    case Op::max: return std::max(a, b);
    case Op::min: return std::min(a, b);
    case Op::bit_and: return x & y;
    case Op::bit_or: return x | y;
    case Op::bit_xor: return x ^ y;
    case Op::shift_left: return shifts_out ? 0 : x << y;
    case Op::shift_right: return a >> (shifts_out ? 63 : b);
    case Op::random: return random_bits(x, y);
    case Op::check_index: return checked(a, b, -b);
    case Op::check_label: return checked(a, b, 0);
    default: internal_error("a primitive was given integer arguments that it does not take");
  }
}

template <class T>
bool compare(Op op, T a, T b) {
  if (op == Op::eq) return a == b;
  if (op == Op::ne) return a != b;
  return op == Op::lt ? a < b : a <= b;
}

}  // namespace

std::string_view name(Op op) { return names.at(static_cast<size_t>(op)); }

int arity(Op op) {
  if (op < Op::cast) return op >= Op::reduce ? 1 : 0;
  if (op < Op::add) return 1;
  return op == Op::select ? 3 : 2;
}

Number evaluate(Op op, DType from, DType to, Number a, Number b, Number c) {
  switch (op) {
    case Op::cast: return convert(a, from, to);
    case Op::round_float16: return convert(a, float32, float16);
    case Op::round_bfloat16: return convert(a, float32, bfloat16);
    case Op::bits:
      return integer_number(from == float32 ? std::bit_cast<int32_t>(static_cast<float>(a.real)) : a.integer);
    case Op::stop_gradient:
    case Op::after: return a;
    case Op::select: return a.integer != 0 ? b : c;
    default: break;
  }
  if (is_comparison(op)) {
    return integer_number(is_floating(from) ? compare(op, a.real, b.real)
                                            : compare(op, a.integer, b.integer));
  }
  if (is_floating(from)) return real_number(on_reals(op, from, a.real, b.real));
  return convert(integer_number(static_cast<int64_t>(on_integers(op, from, a.integer, b.integer))), int64,
                 to);
}

Number identity(Op combine, DType dtype) {
  if (combine == Op::add || combine == Op::mul) {
    return convert(integer_number(combine == Op::mul ? 1 : 0), int64, dtype);
  }
  const double extreme = std::numeric_limits<double>::infinity() * (combine == Op::max ? -1 : 1);
  if (dtype == bool_ || dtype == uint8)
    return convert(integer_number(combine == Op::max ? 0 : 255), int64, dtype);
  return convert(real_number(extreme), float64, dtype);
}

// Philox's key has 32 bits, so the upper half of ours goes into the upper half of the counter.
uint64_t random_bits(uint64_t key, uint64_t counter) {
  auto round_key = static_cast<uint32_t>(key);
  auto low = static_cast<uint32_t>(counter);
  auto high = static_cast<uint32_t>((counter ^ key) >> 32);
  for (int round = 0; round < 10; ++round, round_key += 0x9e3779b9) {
    const uint64_t product = uint64_t{0xd256d193} * low;
    low = static_cast<uint32_t>(product >> 32) ^ round_key ^ high;
    high = static_cast<uint32_t>(product);
  }
  return uint64_t{high} << 32 | low;
}

void raise(const IndexFault& fault) {
  if (fault.size == exponent_limit) {
    fail<ValueError>(
        "pow: an integer to the power {} is not an integer that its type holds. Make the base or the "
        "exponent "
        "floating, as in x ** -2.0.",
        fault.value);
  }
  if (fault.size >= step_limit) {
    fail<ValueError>(
        "while_loop: keep_going is still true after {0} steps. Raise max_steps above {0}, or check "
        "that the loop can end.",
        fault.size - step_limit);
  }
  fail<IndexError>("the index or label {} is out of range for an axis of size {}.", fault.value, fault.size);
}

}  // namespace weft::ir
