// The closed set of scalar operations. `evaluate` defines what each one means on every back end.
#pragma once

#include <string_view>

#include "core/number.hpp"

namespace weft::ir {

/// Unless a comment says otherwise, the arguments and the result have one type, which is never a half
/// type. Integer arithmetic wraps.
enum class Op : uint8_t {
  // Leaves and binders; see Instruction::payload.
  constant,
  index,
  read,
  composite,  // holds the parts of a value of such a type, and is never in a finished nest
  reduce,     // its first total, if it carries several
  total,      // a later total of the reduce that is its argument

  // One argument.
  cast,           // to the instruction's type, as `convert` does
  round_float16,  // float32 to the nearest value that the half type holds
  round_bfloat16,
  bits,           // of a floating value, as the integer of its size
  stop_gradient,  // the identity. Gone before a back end sees the nest.
  neg,
  abs,
  bit_not,  // logical on bool
  // One floating argument.
  floor,
  ceil,
  round,  // ties to even
  trunc,
  sqrt,
  exp,
  expm1,
  log,
  log1p,
  sin,
  cos,
  tan,
  asin,
  acos,
  atan,
  sinh,
  cosh,
  tanh,
  asinh,
  acosh,
  atanh,
  erf,
  // Activations are primitives so that each costs one pass on the CPU and its slope needs little state.
  relu,  // keeps NaN
  sigmoid,
  gelu,  // the exact form
  gelu_slope,

  // Two arguments. Arithmetic is not defined on bool.
  add,
  sub,
  mul,
  scale,  // floating: a product in which zero times anything, even NaN, is zero
  chain,  // floating: a gradient times a slope. If the first is zero so is the result, whatever the second
  div,    // floating
  floor_div,  // rounds down; an integer divided by zero is 0
  mod,        // takes the divisor's sign; an integer modulo zero is 0
  pow,
  atan2,      // floating
  copysign,   // floating
  nextafter,  // floating
  max,        // NaN wins; also on bool
  min,
  bit_and,  // integers and bool
  bit_or,
  bit_xor,
  shift_left,  // a count outside the type's width shifts every bit out
  shift_right,
  eq,  // comparisons give bool
  ne,
  lt,
  le,
  random,       // int64 (key, counter): 64 bits of Philox2x32-10
  check_index,  // int64 (value, size): the value if -size <= value < size, wrapped to be positive;
                // otherwise 0, and the device's IndexFault is raised
  check_label,  // the same, but only 0 <= value < size passes
  after,        // the first argument; the second, of any type, only orders the work

  // Three arguments.
  select,  // (bool, if true, if false); both sides are evaluated
};

std::string_view name(Op op);
int arity(Op op);
constexpr bool is_comparison(Op op) { return op >= Op::eq && op <= Op::le; }
constexpr bool is_check(Op op) { return op == Op::check_index || op == Op::check_label; }

/// Any operation from `cast` on. `from` is the type of the first argument and `to` that of the result.
/// Floating arithmetic is done in float64 and left unrounded. A failed check raises IndexError.
Number evaluate(Op op, DType from, DType to, Number a, Number b = {}, Number c = {});

/// What reducing nothing with add, mul, max or min gives.
Number identity(Op combine, DType dtype);

uint64_t random_bits(uint64_t key, uint64_t counter);

/// The first index that failed its check. GPUs keep one in device memory, with this layout.
struct IndexFault {
  int64_t raised = 0;
  int64_t value = 0;
  int64_t size = 0;
};

/// An integer's exponent is checked as a label of an axis of this size.
inline constexpr int64_t exponent_limit = int64_t{1} << 62;

[[noreturn]] void raise(const IndexFault& fault);

}  // namespace weft::ir
