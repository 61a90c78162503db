// The precompiled kernels of the best SIMD target that this machine has.
#pragma once

#include <array>
#include <string_view>

#include "backends/cpu/interpreter/step.hpp"

namespace weft::cpu {

struct SimdTarget {
  std::string_view name;
  int narrow_lanes = 0, wide_lanes = 0;  // of 32 and of 64 bits in a vector
  int registers = 0;
  void (*enter)(const Step*, Table) = nullptr;  // runs code up to its `stop`
  Jump stop = nullptr;
  Jump loop = nullptr;
  Jump call_plain = nullptr;  // the registers do not survive this or a loop

  int lanes(DType dtype) const { return lane_bytes(dtype) == 8 ? wide_lanes : narrow_lanes; }
};
SimdTarget simd_target();

/// `wide` is for 64-bit lanes, and `scalars` is as in Step.
Jump register_step(StepKind kind, bool wide, int width, int scalars);

/// The same where a has only `count` elements, for the most common kinds, or else null.
Jump short_step(StepKind kind, bool wide, int width);

/// Arithmetic on a whole block of 32-bit lanes, in one step with a load of the registers from c before it, a
/// store to out after it, or both. Null on the portable target.
Jump fused_step(StepKind kind, int scalars, bool loads, bool stores);

/// A function of the registers such as exp, or null if it has no vector form.
Jump math_step(ir::Op op, DType dtype, int width);

/// For a type of one or two bytes: widens `count` consecutive elements at a into the registers, stores them
/// there, or rounds the registers to a half type.
enum class NarrowStep : uint8_t { load, store, round };
Jump narrow_step(NarrowStep kind, DType stored, int width, int count);

/// What multiplies each row in a streaming reduction. Only a sum has a factor.
enum class Factor : uint8_t { none, element, row };

/// r = the reduction, with add, max or min, of out.offset() rows of `count` elements. From row to row, a
/// moves by `stride` elements and the factor b by c.offset().
Jump rows_step(StepKind combine, Factor second, bool wide, int width, bool is_short);

/// out[i] = the reduction of c.entry() consecutive elements of a, or the sum of their products with those of
/// b. From lane to lane, a moves by `stride` elements and b by c.offset().
Jump dots_step(StepKind combine, bool products, bool wide, int count);

/// Transfers::read for consecutive elements of one or two bytes. Null on the portable target.
Plain vector_widening(DType stored);
/// A quicker Transfers::write for this type and stride in bytes, or null.
Plain vector_write(DType stored, int64_t stride);
/// The same for Transfers::read_window.
Plain vector_window(DType stored, int64_t stride);

/// Some 32-bit lanes of a vector, taken from the vector that starts `offset` lanes into an array.
struct alignas(8) ShuffleLoad {
  int32_t offset = 0;
  std::array<uint8_t, 4> mask{};  // a bit for each lane that takes one
  std::array<uint8_t, 16> lanes{};
};
/// Fills the registers from a, in `count` rounds. For each, b has a ShuffleLoad for every register. Null on
/// the portable target.
Jump shuffle_step(int width);

/// out = op(a, b) for `count` elements of the step's types, or null if that is too rare to be compiled.
Jump span_step(const Step& step);

/// out = the `count` elements of a, combined by op. Of the floating types, it only multiplies.
Jump fold_step(ir::Op op, DType dtype);

/// The same as span_step for a select of 64-bit lanes, a check or random bits; for an index, count_up by
/// ones.
Jump word_step(const Step& step);

}  // namespace weft::cpu
