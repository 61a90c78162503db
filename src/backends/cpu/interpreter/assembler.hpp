// Writes steps: keeps track of what the registers hold, of temporaries and of the addresses in open loops.
#pragma once

#include <initializer_list>
#include <span>
#include <vector>

#include "backends/cpu/interpreter/code.hpp"

namespace weft::cpu {

/// A block of lanes, or a single element that stands for every lane.
struct Value {
  DType dtype = float32;
  int lanes = 0;  // 0 for a single element
  Operand at;
  int result = -1;  // if not negative, a result of the registers: it is only saved if something needs it
  bool in_array = false;  // so nothing after its lanes may be touched

  bool operator==(const Value&) const = default;
};

class Assembler {
 public:
  explicit Assembler(Resources& resources);

  const SimdTarget& simd() const { return resources_.simd; }
  /// The vectors in a block.
  int width(DType dtype, int lanes) const;

  Value constant(Number number, DType dtype);
  /// One after another.
  Operand constants(const std::vector<int64_t>& words);
  /// With room for whole vectors.
  Value temporary(DType dtype, int lanes);
  int new_entry();
  /// Whether a block of whole vectors would reach past the value's end.
  bool is_short(const Value& value, int lanes) const;
  /// Where a value lies in memory.
  Operand locate(const Value& value);

  /// Whether a step is better off with `a` in the registers than with `b`.
  bool prefers_in_registers(const Value& a, const Value& b, StepKind kind) const;
  /// kind(r, operands...), with a result of `dtype`.
  Value apply(StepKind kind, DType dtype, const Value& r, std::initializer_list<Value> operands = {});
  /// Any step that changes the registers in place.
  Value apply(Step step, const Value& r, int result_lanes);
  /// Any step that replaces the registers.
  Value fill_registers(const Step& step, DType dtype, int lanes);
  /// Copies a value, or spreads a single element, into consecutive elements.
  void store(const Value& value, const Value& destination);
  /// Between the registers and consecutive elements of one or two bytes.
  Value load_narrow(DType stored, Operand from, int lanes);
  void store_narrow(const Value& value, DType stored, Operand to, int lanes);
  /// Steps from memory to memory.
  void call(Plain function, Step step);
  void call(Jump jump, Step step);

  /// Until `close`, the loop's index is greater by `shift`.
  void open_fixed(int loop, int64_t shift);
  /// Until `close`, steps are repeated. A loop may be open more than once: the indices add up.
  void open(int loop, LoopControl control);
  void close();
  /// base + the sum of strides[loop] * index over the open loops.
  Operand address(Operand base, std::span<const int64_t> strides);
  /// base + stride * the index of the loop that was opened last.
  Operand address_in_last(Operand base, int64_t stride);

  Code finish();

 private:
  struct OpenLoop {
    int loop;
    int64_t shift;
    LoopControl* control;  // null for a fixed index
    size_t position;
  };
  struct Result {
    size_t save;  // the step that stores it, which has no jump until that is needed
    Operand at;
  };

  bool holds(const Value& value) const { return has_held_ && held_ == value; }
  void load(const Value& value, int lanes);
  Value name_registers(DType dtype, int lanes);
  Step store_step(const Value& destination) const;
  void fuse_moves(size_t position, StepKind kind);
  Operand advance(const OpenLoop& loop, Operand base, int64_t stride);

  Resources& resources_;
  Code steps_;
  std::vector<Result> results_;
  std::vector<std::pair<size_t, StepKind>> fusable_;
  std::vector<OpenLoop> open_;
  Value held_;
  bool has_held_ = false;
  int entries_;
  int64_t scratch_bytes_ = 0;
};

}  // namespace weft::cpu
