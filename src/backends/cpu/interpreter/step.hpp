// The instruction set of the vector interpreter.
//
// Code is a list of steps, each of which jumps straight to the next. A block of up to eight vectors stays
// in registers from step to step, so a chain of arithmetic touches memory only for its other operands.
// Whatever has no register form is a plain function from memory to memory.
#pragma once

#include <cstdint>
#include <vector>

#include "ir/primitive.hpp"

namespace weft::cpu {

/// A thread's addresses and counters: the fixed entries below, then the program's slots, then the
/// entries that loops advance.
using Table = intptr_t*;

enum FixedEntry : int {
  zero_entry,
  scratch_entry,
  constants_entry,
  tile_entry,         // results that a tiled kernel hands to its epilogue
  packed_entry,       // what a reduction over pairs has packed for its rows
  locals_entry,       // values that only one row chain needs
  first_range_entry,  // the beginning and the end of each loop that the caller restricts
  first_slot_entry = first_range_entry + 2 * 64,
};

/// An entry of the table plus an offset: usually an address, sometimes an index.
class Operand {
 public:
  constexpr Operand() = default;
  constexpr Operand(int entry, int64_t offset) : bits_(offset * (int64_t{1} << entry_bits) + entry) {}

  constexpr int entry() const { return static_cast<int>(bits_ & ((1 << entry_bits) - 1)); }
  constexpr int64_t offset() const { return bits_ >> entry_bits; }
  constexpr Operand operator+(int64_t more) const { return {entry(), offset() + more}; }
  bool operator==(const Operand&) const = default;

  intptr_t value(Table table) const { return table[entry()] + offset(); }
  template <class T>
  T* as(Table table) const {
    return reinterpret_cast<T*>(value(table));  // NOLINT(performance-no-int-to-ptr)
  }

 private:
  static constexpr int entry_bits = 20;
  int64_t bits_ = 0;
};

struct Step;
/// A function whose true type has the vector registers of one SIMD target as parameters.
using Jump = void (*)();
using Plain = void (*)(const Step&, Table);

/// Runs the steps after its own for first, first + step, and so on below last.
struct LoopControl {
  struct Advance {
    int entry, from;  // entry = from + index * stride
    int64_t stride;
  };
  int64_t first = 0, last = 0, step = 1;
  int range = 0;  // if not 0, the entry with the range to keep within
  std::vector<Advance> advances;
};

struct Step {
  Jump jump = nullptr;
  Operand a, b, c, out;
  int64_t stride = 0;
  union {
    Plain plain = nullptr;
    const LoopControl* loop;
  };
  int32_t count = 0;  // of elements; for a loop, of the steps in its body
  ir::Op op = ir::Op::constant;
  DType from = float32, to = float32;
  uint8_t scalars = 0;  // one bit for each of a, b and c that is a single element
};

/// What a step does with r, the registers. Arithmetic is floating; the rest only moves bits.
enum class StepKind : uint8_t {
  // Without operands.
  square,
  sqrt,
  relu,
  sum_lanes,  // of the first `count`
  max_lanes,
  min_lanes,
  load_short,  // `count` elements from a
  store,       // to out
  store_short,
  store_first,
  // With a.
  load,
  add,
  sub,
  sub_from,  // a - r
  mul,
  scale,
  chain,
  chain_into,  // chain(a, r)
  div,
  div_into,  // a / r
  max,
  min,
  eq,
  ne,
  lt,
  le,
  gt,
  ge,
  bit_and,
  bit_or,
  bit_xor,
  // With a and b.
  mul_add,      // r * a + b
  add_product,  // r + a * b
  select,       // r ? a : b
};
inline constexpr int step_kinds = static_cast<int>(StepKind::select) + 1;

constexpr int operand_count(StepKind kind) {
  return kind < StepKind::load ? 0 : kind < StepKind::mul_add ? 1 : 2;
}

/// A block is 1, 2, 4 or 8 vectors wide.
inline constexpr int max_width = 8;

/// In the interpreter a bool is a 32-bit mask, a uint8 is an int32 and a half type is a float32.
constexpr int lane_bytes(DType dtype) { return itemsize(dtype) == 8 ? 8 : 4; }

}  // namespace weft::cpu
