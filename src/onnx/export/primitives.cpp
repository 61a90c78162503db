// The scalar primitives. Those that ONNX lacks are formulas over those that it has.
#include <algorithm>
#include <limits>
#include <numbers>

#include "core/check.hpp"
#include "onnx/export/lower.hpp"

namespace weft::onnx {
namespace {

using ir::Op;

/// An array with arithmetic.
struct Formula {
  Formula operator()(std::string op) const { return {d, d.apply(std::move(op), {array})}; }
  Formula operator()(std::string op, const Formula& b, std::optional<DType> dtype = {}) const {
    return {d, d.apply(std::move(op), {array, b.array}, dtype)};
  }
  Formula like(double value) const { return {d, d.real(value, array.dtype)}; }
  Formula as(DType dtype) const { return {d, d.cast(array, dtype)}; }
  Formula choose(const Formula& a, const Formula& b) const { return {d, d.select(array, a.array, b.array)}; }

  Formula operator+(const Formula& b) const { return (*this)("Add", b); }
  Formula operator-(const Formula& b) const { return (*this)("Sub", b); }
  Formula operator*(const Formula& b) const { return (*this)("Mul", b); }
  Formula operator/(const Formula& b) const { return (*this)("Div", b); }
  Formula operator&(const Formula& b) const { return (*this)("And", b); }
  Formula operator|(const Formula& b) const { return (*this)("Or", b); }
  Formula operator<(const Formula& b) const { return (*this)("Less", b, bool_); }
  Formula equals(const Formula& b) const { return (*this)("Equal", b, bool_); }
  Formula equals(double b) const { return equals(like(b)); }
  Formula is_negative() const { return *this < like(0); }
  Formula has_sign() const { return {d, onnx::has_sign(d, array)}; }

  Draft& d;
  Array array;
};

constexpr double endless = std::numeric_limits<double>::infinity();

/// Whether C's remainder has another sign than the divisor.
Formula is_off(const Formula& rest, const Formula& b) {
  return rest.equals(0)("Not") & rest.is_negative()("Xor", b.is_negative());
}

Formula c_remainder(const Formula& a, const Formula& b) {
  return {a.d, a.d.apply("Mod", {a.array, b.array}, {}, {{"fmod", int64_t{1}}})};
}

Formula angle_of(const Formula& y, const Formula& x) {
  const Formula slope = (y.equals(0) & x.equals(0)).choose(y.like(0), y("Abs") / x("Abs"));
  const Formula acute =
      (y("Abs").equals(endless) & x("Abs").equals(endless)).choose(y.like(1), slope)("Atan");
  const Formula angle = x.has_sign().choose(y.like(std::numbers::pi) - acute, acute);
  return y.has_sign().choose(angle("Neg"), angle);
}

Formula of_reals(Op op, const Formula& a, const Formula& b) {
  const auto zero = [&] { return a.like(0); };
  switch (op) {
    case Op::trunc: return a.is_negative().choose(a("Ceil"), a("Floor"));
    case Op::expm1: return (a * a.like(0.5))("Tanh") * (a("Exp") + a.like(1));
    case Op::log1p: {
      // The quotient undoes the rounding of the sum.
      const Formula sum = a + a.like(1);
      return (sum.equals(1) | sum.equals(endless)).choose(a, sum("Log") * (a / (sum - a.like(1))));
    }
    case Op::gelu:
      if (a.array.dtype == float64)
        return a * a.like(0.5) * ((a * a.like(std::numbers::sqrt2 / 2))("Erf") + a.like(1));
      a.d.need_opset(20);
      return a("Gelu");
    case Op::gelu_slope: {
      const Formula density =
          (a * a * a.like(-0.5))("Exp") * a.like(std::numbers::inv_sqrtpi / std::numbers::sqrt2);
      return ((a * a.like(std::numbers::sqrt2 / 2))("Erf") + a.like(1)) * a.like(0.5) +
             of_reals(Op::chain, density, a);
    }
    case Op::scale: return (a.equals(0) | b.equals(0)).choose(zero(), a * b);
    case Op::chain: return a.equals(0).choose(zero(), a * b);
    case Op::mod: {
      const Formula rest = c_remainder(a, b);
      return is_off(rest, b).choose(rest + b, rest);
    }
    case Op::floor_div: {
      const Formula rest = c_remainder(a, b);
      const Formula whole = ((a - rest) / b)("Round") - is_off(rest, b).as(a.array.dtype);
      return (b.equals(0) | a("Abs").equals(endless)).choose(a / b, whole);
    }
    case Op::atan2: return angle_of(a, b);
    case Op::copysign: return a("Abs") * b.has_sign().choose(a.like(-1), a.like(1));
    default: break;
  }
  static const std::map<Op, const char*> names{
      {Op::neg, "Neg"},     {Op::abs, "Abs"},     {Op::floor, "Floor"},     {Op::ceil, "Ceil"},
      {Op::round, "Round"}, {Op::sqrt, "Sqrt"},   {Op::exp, "Exp"},         {Op::log, "Log"},
      {Op::sin, "Sin"},     {Op::cos, "Cos"},     {Op::tan, "Tan"},         {Op::asin, "Asin"},
      {Op::acos, "Acos"},   {Op::atan, "Atan"},   {Op::sinh, "Sinh"},       {Op::cosh, "Cosh"},
      {Op::tanh, "Tanh"},   {Op::asinh, "Asinh"}, {Op::acosh, "Acosh"},     {Op::atanh, "Atanh"},
      {Op::erf, "Erf"},     {Op::relu, "Relu"},   {Op::sigmoid, "Sigmoid"}, {Op::add, "Add"},
      {Op::sub, "Sub"},     {Op::mul, "Mul"},     {Op::div, "Div"},         {Op::pow, "Pow"},
      {Op::max, "Max"},     {Op::min, "Min"}};
  const auto found = names.find(op);
  if (found == names.end()) cannot_export(op == Op::bits ? "the bits of a float" : ir::name(op));
  return ir::arity(op) == 1 ? a(found->second) : a(found->second, b);
}

/// ONNX shifts only unsigned integers, and only by less than their width.
Formula shifted_by(const Formula& a, const Formula& count, const char* direction) {
  constexpr int64_t unsigned_64 = 13;
  const auto bits = [&](const Formula& x) {
    return a.d.apply("Cast", {x.as(int64).array}, int64, {{"to", unsigned_64}});
  };
  const Formula is_inside = count.is_negative()("Not") & (count.as(int64) < count.as(int64).like(64));
  const Array moved = a.d.apply("BitShift", {bits(a), bits(is_inside.choose(count, count.like(0)))}, {},
                                {{"direction", direction}});
  const Formula result{a.d, a.d.apply("Cast", {moved}, int64, {{"to", code_of(int64).value_or(0)}})};
  return is_inside.choose(result.as(a.array.dtype), a.like(0));
}

Formula of_integers(Op op, const Formula& a, const Formula& b) {
  switch (op) {
    case Op::neg: return a("Neg");
    case Op::abs: return a("Abs");
    case Op::bit_not: return a("BitwiseNot");
    case Op::add: return a + b;
    case Op::sub: return a - b;
    case Op::mul: return a * b;
    case Op::pow: return a("Pow", b);
    case Op::max: return (a < b).choose(b, a);
    case Op::min: return (a < b).choose(a, b);
    case Op::bit_and: return a("BitwiseAnd", b);
    case Op::bit_or: return a("BitwiseOr", b);
    case Op::bit_xor: return a("BitwiseXor", b);
    case Op::mod: return a("Mod", b.equals(0).choose(b.like(1), b));
    case Op::floor_div: {
      const Formula divisor = b.equals(0).choose(b.like(1), b);
      return b.equals(0).choose(a.like(0), (a - a("Mod", divisor)) / divisor);
    }
    case Op::shift_left: return shifted_by(a, b, "LEFT");
    case Op::shift_right: {
      const Formula sign = a.is_negative().choose(a.like(-1), a.like(0));
      return shifted_by(a("BitwiseXor", sign), b, "RIGHT")("BitwiseXor", sign);
    }
    default: cannot_export(op == Op::random ? "weft's random numbers" : ir::name(op));
  }
}

Formula of_truths(Op op, const Formula& a, const Formula& b) {
  if (op == Op::bit_not) return a("Not");
  return a(op == Op::bit_xor ? "Xor" : op == Op::bit_and || op == Op::min ? "And" : "Or", b);
}

}  // namespace

Array has_sign(Draft& draft, const Array& x) {
  const Formula a{draft, draft.cast(x, compute_type(x.dtype))};
  return (a.is_negative() | (a.like(1) / a).is_negative()).array;
}

Array lower_primitive(Draft& draft, Op op, DType result, const Arrays& operands) {
  switch (op) {
    case Op::cast: return draft.cast(operands[0], result);
    case Op::round_float16: return draft.cast(operands[0], float16);
    case Op::round_bfloat16: return draft.cast(operands[0], bfloat16);
    case Op::select: return draft.select(operands[0], operands[1], operands[2]);
    default: break;
  }
  // Runtimes have few kernels for narrow integers, and none that orders bool.
  const DType given = operands[0].dtype;
  const bool widens = is_integer(given) ? itemsize(given) < 8 && given != int32
                                        : given == bool_ && (op == Op::lt || op == Op::le);
  const DType dtype = widens ? int64 : compute_type(given);
  const Formula a{draft, draft.cast(operands[0], dtype)},
      b{draft, operands.size() > 1 ? draft.cast(operands[1], dtype) : Array()};
  switch (op) {
    case Op::eq: return a.equals(b).array;
    case Op::ne: return a.equals(b)("Not").array;
    case Op::lt: return (a < b).array;
    case Op::le: return a("LessOrEqual", b, bool_).array;
    default: break;
  }
  return (is_floating(dtype) ? of_reals
          : dtype == bool_   ? of_truths
                             : of_integers)(op, a, b)
      .as(result)
      .array;
}

}  // namespace weft::onnx
