// The expressions of a kernel: what one thread computes without a statement of its own.
#pragma once

#include <concepts>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "ir/primitive.hpp"

namespace weft::gpu {

/// `index` and `natural` are signed and unsigned, and as wide as the kernel's addresses need. Arithmetic on
/// two types gives the later one.
enum class Scalar : uint8_t { boolean, byte, int32, uint32, index, natural, int64, uint64, float32, float64 };

/// The type in which values of that dtype are computed.
Scalar scalar_of(DType dtype);

/// `width` neighbouring elements as they are stored: a power of two, of 16 bytes at most.
struct PackType {
  DType dtype;
  int width;
};

/// An array in the device's memory, or in a block's shared memory.
struct Pointer {
  std::string name;
  DType dtype = float32;
  bool shared = false;
};

/// What the hardware has for indices and conditions. `both` is `logical_and` without a branch, and `choose`
/// evaluates only the side that it gives.
enum class Arithmetic : uint8_t {
  add,
  subtract,
  multiply,
  divide,
  remainder,
  shift_right,
  bit_and,
  less,
  equal,
  unequal,
  logical_and,
  logical_not,
  both,
  least,
  choose
};

enum class Builtin : uint8_t {
  thread,   // an int32, within the block
  block,    // an index, within the launch
  repeats,  // of a persistent kernel
  fault_raised,
};

struct Expression;

/// Operators build expressions, and fold what they can of integers and conditions.
class Value {
 public:
  Value() = default;
  explicit Value(Expression expression);
  template <std::integral T>
    requires(!std::same_as<T, bool>)
  Value(T number) : Value(of_index(static_cast<int64_t>(number))) {}

  bool empty() const { return expression_ == nullptr; }
  const Expression* operator->() const { return expression_.get(); }
  /// Of an integer or boolean literal.
  std::optional<int64_t> known() const;

 private:
  static Value of_index(int64_t number);

  std::shared_ptr<const Expression> expression_;
};
using Values = std::vector<Value>;

struct Expression {
  struct Literal {
    Number number;
  };
  /// The bits of one of the kernel's scalars.
  struct Argument {
    int position;
  };
  struct Variable {
    std::string_view hint;
    int number;
  };
  struct Primitive {
    ir::Op op;
    DType from, to;
  };
  /// Of float32. A rough exponential may be off by a rounding of its argument. A near sine or cosine has no
  /// branch and holds up to `near_angle`; a far one is a call.
  enum class Form : uint8_t { rough_exp, near_sin, near_cos, far_sin, far_cos };
  struct Convert {};
  /// The value in the thread whose number differs by xor. Every thread of the warp must reach it.
  struct Shuffle {
    int distance;
    DType dtype;
  };
  /// A pack, from an address in elements that is a multiple of its width.
  struct Load {
    Pointer from;
  };
  /// Between values and packs, which rounds and widens the half types. A pack of no values holds zeros.
  struct Pack {};
  struct Unpack {
    int element;
  };
  struct AddressOf {
    Pointer in;
  };

  std::variant<Literal, Argument, Builtin, Variable, Arithmetic, Primitive, Form, Convert, Shuffle, Load,
               Pack, Unpack, AddressOf>
      kind;
  Scalar type = Scalar::index;
  Values operands;
  std::optional<PackType> pack;  // in place of `type`
};

Value literal(Number number, Scalar type);
Value truth(bool holds);
Value builtin(Builtin which);
inline Value thread() { return builtin(Builtin::thread); }

Value arithmetic(Arithmetic op, Values operands);
inline Value operator+(const Value& a, const Value& b) { return arithmetic(Arithmetic::add, {a, b}); }
inline Value operator-(const Value& a, const Value& b) { return arithmetic(Arithmetic::subtract, {a, b}); }
inline Value operator*(const Value& a, const Value& b) { return arithmetic(Arithmetic::multiply, {a, b}); }
inline Value operator/(const Value& a, const Value& b) { return arithmetic(Arithmetic::divide, {a, b}); }
inline Value operator%(const Value& a, const Value& b) { return arithmetic(Arithmetic::remainder, {a, b}); }
inline Value operator>>(const Value& a, const Value& b) {
  return arithmetic(Arithmetic::shift_right, {a, b});
}
inline Value operator&(const Value& a, const Value& b) { return arithmetic(Arithmetic::bit_and, {a, b}); }
inline Value operator<(const Value& a, const Value& b) { return arithmetic(Arithmetic::less, {a, b}); }
inline Value operator==(const Value& a, const Value& b) { return arithmetic(Arithmetic::equal, {a, b}); }
inline Value operator!=(const Value& a, const Value& b) { return arithmetic(Arithmetic::unequal, {a, b}); }
inline Value operator&&(const Value& a, const Value& b) {
  return arithmetic(Arithmetic::logical_and, {a, b});
}
inline Value operator!(const Value& a) { return arithmetic(Arithmetic::logical_not, {a}); }
inline Value least(const Value& a, const Value& b) { return arithmetic(Arithmetic::least, {a, b}); }
inline Value choose(const Value& condition, const Value& a, const Value& b) {
  return arithmetic(Arithmetic::choose, {condition, a, b});
}

/// The `count` values in the bits of `number` above the first `below`. Both are powers of two.
Value field(const Value& number, int below, int count);

Value convert(Scalar type, const Value& value);
/// With the meaning that `ir::evaluate` gives it.
Value primitive(ir::Op op, DType from, DType to, Values operands);
Value in_form(Expression::Form form, const Value& x);
inline constexpr double near_angle = 100'000;
Value pack(PackType type, Values values);
Value unpack(const Value& pack, int element);

}  // namespace weft::gpu
