#include "backends/gpu/kernel/value.hpp"

#include <algorithm>
#include <array>
#include <bit>

#include "core/type.hpp"

namespace weft::gpu {
namespace {

bool is_real(Scalar type) { return type == Scalar::float32 || type == Scalar::float64; }

Scalar type_of(Arithmetic op, const Values& operands) {
  if (op == Arithmetic::least) return Scalar::index;
  if (op >= Arithmetic::less && op <= Arithmetic::both) return Scalar::boolean;
  const Value &a = operands[operands.size() - 2], &b = operands.back();
  return a.known() ? b->type : (b.known() ? a->type : std::max(a->type, b->type));
}

// A simpler expression with the same value, or an empty one.
Value folded(Arithmetic op, const Values& operands) {
  const Value &a = operands[0], &b = operands.back();
  const std::optional<int64_t> x = a.known(), y = b.known();
  if (op == Arithmetic::choose) return x ? operands[*x != 0 ? 1 : 2] : Value();
  if (is_real(a->type) || is_real(b->type)) return {};
  switch (op) {
    case Arithmetic::add: return x && y ? Value(*x + *y) : (x == 0 ? b : (y == 0 ? a : Value()));
    case Arithmetic::subtract: return x && y ? Value(*x - *y) : (y == 0 ? a : Value());
    case Arithmetic::multiply:
      if (x == 0 || y == 0) return 0;
      return x && y ? Value(*x * *y) : (x == 1 ? b : (y == 1 ? a : Value()));
    case Arithmetic::divide: return x == 0 || y == 1 ? a : Value();
    case Arithmetic::shift_right: return x == 0 || y == 0 ? a : Value();
    case Arithmetic::remainder: return x == 0 || y == 1 ? Value(0) : Value();
    case Arithmetic::bit_and: return x == 0 || y == 0 ? Value(0) : Value();
    case Arithmetic::less: return x && y ? truth(*x < *y) : Value();
    case Arithmetic::equal: return x && y ? truth(*x == *y) : Value();
    case Arithmetic::logical_and: return x == 1 ? b : (y == 1 ? a : Value());
    default: return {};
  }
}

}  // namespace

Scalar scalar_of(DType dtype) {
  if (is_floating(dtype)) return dtype == float64 ? Scalar::float64 : Scalar::float32;
  if (dtype == bool_) return Scalar::boolean;
  return dtype == uint8 ? Scalar::byte : (dtype == int32 ? Scalar::int32 : Scalar::int64);
}

Value::Value(Expression expression)
    : expression_(std::make_shared<const Expression>(std::move(expression))) {}

Value Value::of_index(int64_t number) { return literal(integer_number(number), Scalar::index); }

std::optional<int64_t> Value::known() const {
  const auto* found = std::get_if<Expression::Literal>(&expression_->kind);
  return found != nullptr && !is_real(expression_->type) ? std::optional(found->number.integer)
                                                         : std::nullopt;
}

Value literal(Number number, Scalar type) { return Value({Expression::Literal{number}, type}); }

Value truth(bool holds) { return literal(integer_number(holds ? 1 : 0), Scalar::boolean); }

Value builtin(Builtin which) {
  constexpr std::array types{Scalar::int32, Scalar::index, Scalar::int64, Scalar::boolean};
  return Value({which, types.at(static_cast<size_t>(which))});
}

Value arithmetic(Arithmetic op, Values operands) {
  if (Value simpler = folded(op, operands); !simpler.empty()) return simpler;
  const Scalar type = type_of(op, operands);
  return Value({op, type, std::move(operands)});
}

Value field(const Value& number, int below, int count) {
  return (number >> std::countr_zero(static_cast<unsigned>(below))) & (count - 1);
}

Value convert(Scalar type, const Value& value) {
  if (value.known() == 0) return literal({}, type);
  return Value({Expression::Convert{}, type, {value}});
}

Value primitive(ir::Op op, DType from, DType to, Values operands) {
  return Value({Expression::Primitive{op, from, to}, scalar_of(to), std::move(operands)});
}

Value in_form(Expression::Form form, const Value& x) { return Value({form, Scalar::float32, {x}}); }

Value pack(PackType type, Values values) {
  return Value({Expression::Pack{}, scalar_of(type.dtype), std::move(values), type});
}

Value unpack(const Value& pack, int element) {
  return Value({Expression::Unpack{element}, pack->type, {pack}});
}

}  // namespace weft::gpu
