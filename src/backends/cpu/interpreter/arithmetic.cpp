#include "backends/cpu/interpreter/arithmetic.hpp"

#include <algorithm>
#include <array>
#include <limits>
#include <optional>

#include "backends/cpu/interpreter/plain_steps.hpp"
#include "backends/cpu/simd/rare_math_steps.hpp"
#include "core/type.hpp"

namespace weft::cpu {
namespace {

using ir::Op;

Value call_span(Assembler& out, Op op, DType dtype, std::span<const Value> arguments) {
  Step step{.op = op, .from = arguments[0].dtype, .to = dtype};
  const std::array<Operand*, 3> operands{&step.a, &step.b, &step.c};
  int lanes = 0;
  for (size_t i = 0; i < arguments.size(); ++i) {
    *operands[i] = out.locate(arguments[i]);
    step.scalars |= (arguments[i].lanes == 0 ? 1 : 0) << i;
    lanes = std::max(lanes, arguments[i].lanes);
  }
  const Value result = out.temporary(dtype, lanes);
  step.out = result.at;
  step.count = std::max(lanes, 1);
  Jump jump = word_step(step);
  if (jump == nullptr) jump = span_step(step);
  if (jump != nullptr) {
    out.call(jump, step);
  } else if (const Plain function = rare_math(op, dtype)) {
    out.call(function, step);
  } else {
    out.call(ir::is_check(op) ? check_indices : evaluate_each, step);
  }
  return result;
}

// The step with the first argument in the registers, and the one with the second.
struct BinarySteps {
  StepKind forward, reversed;
};

std::optional<BinarySteps> binary_steps(Op op, DType dtype) {
  using enum StepKind;
  if (dtype == float32 || (dtype == float64 && !ir::is_comparison(op))) {
    switch (op) {
      case Op::add: return BinarySteps{add, add};
      case Op::sub: return BinarySteps{sub, sub_from};
      case Op::mul: return BinarySteps{mul, mul};
      case Op::scale: return BinarySteps{scale, scale};
      case Op::chain: return BinarySteps{chain, chain_into};
      case Op::div: return BinarySteps{div, div_into};
      case Op::max: return BinarySteps{max, max};
      case Op::min: return BinarySteps{min, min};
      case Op::eq: return BinarySteps{eq, eq};
      case Op::ne: return BinarySteps{ne, ne};
      case Op::lt: return BinarySteps{lt, gt};
      case Op::le: return BinarySteps{le, ge};
      default: return std::nullopt;
    }
  }
  if (lane_bytes(dtype) == 8) return std::nullopt;
  const bool logical = dtype == bool_;
  if (op == Op::bit_and || (logical && op == Op::min)) return BinarySteps{bit_and, bit_and};
  if (op == Op::bit_or || (logical && op == Op::max)) return BinarySteps{bit_or, bit_or};
  if (op == Op::bit_xor || (logical && op == Op::ne)) return BinarySteps{bit_xor, bit_xor};
  return std::nullopt;
}

Value emit_cast(Assembler& out, const Value& value, DType dtype) {
  if (dtype == bool_) {
    return emit_operation(out, Op::ne, bool_,
                          std::array{value, out.constant(integer_number(0), value.dtype)});
  }
  if (value.dtype != bool_) return call_span(out, Op::cast, dtype, {&value, 1});
  const Value one = out.constant(convert(integer_number(1), bool_, dtype), dtype);
  if (lane_bytes(dtype) == 4) return out.apply(StepKind::bit_and, dtype, value, {one});
  return call_span(out, Op::select, dtype, std::array{value, one, out.constant(integer_number(0), dtype)});
}

std::optional<Value> emit_floating_unary(Assembler& out, Op op, const Value& value) {
  const DType dtype = value.dtype;
  switch (op) {
    case Op::neg: return out.apply(StepKind::bit_xor, dtype, value, {out.constant(real_number(-0.0), dtype)});
    case Op::abs: {
      const int64_t all_but_sign = std::numeric_limits<int64_t>::max() >> (dtype == float32 ? 32 : 0);
      const Value mask = out.constant(integer_number(all_but_sign), dtype == float32 ? int32 : int64);
      return out.apply(StepKind::bit_and, dtype, value, {mask});
    }
    case Op::sqrt: return out.apply(StepKind::sqrt, dtype, value);
    case Op::relu: return out.apply(StepKind::relu, dtype, value);
    case Op::round_float16:
    case Op::round_bfloat16: {
      const DType half = op == Op::round_float16 ? float16 : bfloat16;
      return out.apply({.jump = narrow_step(NarrowStep::round, half, out.width(dtype, value.lanes), 0)},
                       value, value.lanes);
    }
    default: break;
  }
  const Jump jump = math_step(op, dtype, out.width(dtype, value.lanes));
  if (jump == nullptr) return std::nullopt;
  return out.apply({.jump = jump}, value, value.lanes);
}

}  // namespace

Value emit_operation(Assembler& out, Op op, DType dtype, std::span<const Value> arguments) {
  const Value& a = arguments[0];
  if (op == Op::after || op == Op::stop_gradient) return a;
  if (dtype == uint8 && op != Op::select && a.dtype != bool_) {
    const Value wide = op == Op::cast && lane_bytes(a.dtype) == 4 && !is_floating(a.dtype)
                           ? a
                           : emit_operation(out, op, int32, arguments);
    return out.apply(StepKind::bit_and, uint8, wide, {out.constant(integer_number(255), int32)});
  }
  if (op == Op::cast) return emit_cast(out, a, dtype);
  if (op == Op::select && lane_bytes(dtype) == 4) {
    return out.apply(StepKind::select, dtype, a, {arguments[1], arguments[2]});
  }
  if (op == Op::bit_not) {
    const Value ones = out.constant(integer_number(dtype == bool_ ? 1 : -1), dtype);
    return emit_operation(out, Op::bit_xor, dtype, std::array{a, ones});
  }
  if ((op == Op::neg || op == Op::abs) && !is_floating(dtype)) {
    const Value negated =
        call_span(out, Op::sub, dtype, std::array{out.constant(integer_number(0), dtype), a});
    return op == Op::neg ? negated : call_span(out, Op::max, dtype, std::array{a, negated});
  }
  if (arguments.size() == 1 && is_floating(dtype)) {
    if (const auto result = emit_floating_unary(out, op, a)) return *result;
  }
  if (const auto steps = binary_steps(op, a.dtype)) {
    const Value& b = arguments[1];
    if (steps->forward == StepKind::mul && a == b) return out.apply(StepKind::square, dtype, a);
    if (out.prefers_in_registers(b, a, steps->forward)) return out.apply(steps->reversed, dtype, b, {a});
    return out.apply(steps->forward, dtype, a, {b});
  }
  return call_span(out, op, dtype, arguments);
}

StepKind binary_step(Op op, bool reversed) {
  const BinarySteps steps = binary_steps(op, op == Op::bit_and || op == Op::bit_or ? bool_ : float32).value();
  return reversed ? steps.reversed : steps.forward;
}

Value emit_wide_mask(Assembler& out, Op op, const Value& a, const Value& b) {
  const bool reversed = out.prefers_in_registers(b, a, binary_step(op));
  return out.apply(binary_step(op, reversed), int64, reversed ? b : a, {reversed ? a : b});
}

Value emit_multiply_add(Assembler& out, Value a, Value b, const Value& c) {
  if (out.prefers_in_registers(b, a, StepKind::mul_add)) std::swap(a, b);
  if (out.prefers_in_registers(c, a, StepKind::mul_add))
    return out.apply(StepKind::add_product, c.dtype, c, {a, b});
  return out.apply(StepKind::mul_add, c.dtype, a, {b, c});
}

Value emit_lane_fold(Assembler& out, Op combine, const Value& block) {
  if (is_floating(block.dtype) && combine != Op::mul) {
    const StepKind kind = combine == Op::add   ? StepKind::sum_lanes
                          : combine == Op::max ? StepKind::max_lanes
                                               : StepKind::min_lanes;
    const Jump jump = register_step(kind, block.dtype == float64, out.width(block.dtype, block.lanes), 0);
    return out.apply({.jump = jump, .count = block.lanes}, block, 0);
  }
  const Value total = out.temporary(block.dtype, 0);
  out.call(fold_step(combine, block.dtype), {.a = out.locate(block), .out = total.at, .count = block.lanes});
  return block.dtype == uint8 ? emit_operation(out, Op::cast, uint8, std::array{total}) : total;
}

void emit_copy(Assembler& out, const Value& value, const Value& destination) {
  // Blocks are sized for the floating types, so one of int64 may need the registers twice.
  const int most = max_width * out.simd().lanes(value.dtype);
  if (destination.lanes <= most) return out.store(value, destination);
  for (int first = 0; first < destination.lanes; first += most) {
    Value from = value;
    Value to = destination;
    to.lanes = std::min(most, destination.lanes - first);
    to.at = to.at + first * lane_bytes(value.dtype);
    if (value.lanes > 0) {
      from.lanes = to.lanes;
      from.at = from.at + first * lane_bytes(value.dtype);
    }
    out.store(from, to);
  }
}

Value emit_spread(Assembler& out, const Value& value, int lanes) {
  if (value.lanes == lanes) return value;
  const Value block = out.temporary(value.dtype, lanes);
  emit_copy(out, value, block);
  return block;
}

}  // namespace weft::cpu
