// How steps pass the registers on, and the vector helpers that they share. Included once for each target.
#if defined(WEFT_CPU_REGISTERS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef WEFT_CPU_REGISTERS_INL
#undef WEFT_CPU_REGISTERS_INL
#else
#define WEFT_CPU_REGISTERS_INL
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <limits>

#include "backends/cpu/interpreter/step.hpp"

HWY_BEFORE_NAMESPACE();
namespace weft::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

template <class T>
using Tag = hn::ScalableTag<T>;
template <class T>
using Vec = hn::Vec<Tag<T>>;
template <class T>
inline constexpr int lanes = static_cast<int>(hn::MaxLanes(Tag<T>()));
inline constexpr int vector_registers = HWY_TARGET == HWY_AVX3 || HWY_ARCH_ARM_A64 ? 32 : 16;

template <class T>
HWY_INLINE Vec<T> splat(T value) {
  return hn::Set(Tag<T>(), value);
}

#if HWY_TARGET == HWY_EMU128
// Highway's own gives 0 for a divisor of 0.
template <class V>
HWY_INLINE V each_divided(V a, V b) {
  for (int i = 0; i < lanes<hn::TFromV<V>>; ++i) a.raw[i] /= b.raw[i];
  return a;
}
HWY_INLINE Vec<float> operator/(Vec<float> a, Vec<float> b) { return each_divided(a, b); }
HWY_INLINE Vec<double> operator/(Vec<double> a, Vec<double> b) { return each_divided(a, b); }
#endif

template <class T>
HWY_INLINE Vec<T> load_scalar(const T* from) {
  T value;  // the bits may be an integer's
  std::memcpy(&value, from, sizeof(T));
  return splat(value);
}

/// The first `count` elements, then zeros. Nothing after them is touched.
template <class T>
HWY_INLINE Vec<T> load_first(const T* from, int count) {
  const Tag<T> d;
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
  return hn::MaskedLoad(hn::FirstN(d, count), d, from);
#else
  HWY_ALIGN T buffer[lanes<T>] = {};
  std::memcpy(buffer, from, count * sizeof(T));
  return hn::Load(d, buffer);
#endif
}

template <class T>
HWY_INLINE void store_first(Vec<T> value, T* to, int count) {
  const Tag<T> d;
#if HWY_TARGET == HWY_AVX3
  hn::BlendedStore(value, hn::FirstN(d, count), d, to);
#elif HWY_TARGET == HWY_AVX2
  // A masked store takes dozens of cycles on AMD's processors.
  const size_t bytes = count * sizeof(T);
  if (bytes == 32) return hn::StoreU(value, d, to);
  const __m256i all = hn::BitCast(Tag<uint8_t>(), value).raw;
  __m128i rest = _mm256_castsi256_si128(all);
  auto* at = reinterpret_cast<std::byte*>(to);
  const auto take = [&](size_t piece) {
    std::memcpy(at, &rest, piece);
    at += piece;
  };
  if ((bytes & 16) != 0) {
    take(16);
    rest = _mm256_extracti128_si256(all, 1);
  }
  if ((bytes & 8) != 0) {
    take(8);
    rest = _mm_srli_si128(rest, 8);
  }
  if ((bytes & 4) != 0) take(4);
#else
  HWY_ALIGN T buffer[lanes<T>];
  hn::Store(value, d, buffer);
  std::memcpy(to, buffer, count * sizeof(T));
#endif
}

/// How many of the first `count` elements lie in a vector. A block is always more than half full.
template <class T, int Width>
HWY_INLINE int elements_in(int vector, int count) {
  if (Width == 1) return count;
  return vector < Width / 2 ? lanes<T> : std::clamp(count - vector * lanes<T>, 0, lanes<T>);
}

/// The greater of the two, or x if it is NaN.
template <class V>
HWY_INLINE V at_least(V x, V bound) {
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
  return hn::Max(bound, x);
#else
  return hn::IfThenElse(hn::Lt(x, bound), bound, x);
#endif
}

template <class V>
HWY_INLINE V at_most(V x, V bound) {
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
  return hn::Min(bound, x);
#else
  return hn::IfThenElse(hn::Gt(x, bound), bound, x);
#endif
}

/// What a step of arithmetic makes of one register.
template <StepKind Kind, class V>
HWY_INLINE V step_result(V r, V a, V b) {
  using enum StepKind;
  const hn::DFromV<V> d;
  if constexpr (Kind == square) return r * r;
  if constexpr (Kind == StepKind::sqrt) return hn::Sqrt(r);
  if constexpr (Kind == relu) return at_least(r, hn::Zero(d));
  if constexpr (Kind == load) return a;
  if constexpr (Kind == add) return r + a;
  if constexpr (Kind == sub) return r - a;
  if constexpr (Kind == sub_from) return a - r;
  if constexpr (Kind == mul) return r * a;
  if constexpr (Kind == scale) return hn::IfThenZeroElse(hn::Or(r == hn::Zero(d), a == hn::Zero(d)), r * a);
  if constexpr (Kind == chain) return hn::IfThenZeroElse(r == hn::Zero(d), r * a);
  if constexpr (Kind == chain_into) return hn::IfThenZeroElse(a == hn::Zero(d), r * a);
  if constexpr (Kind == StepKind::div) return r / a;
  if constexpr (Kind == div_into) return a / r;
  if constexpr (Kind == max) return hn::IfThenElse(hn::IsNaN(a), a, at_least(r, a));
  if constexpr (Kind == min) return hn::IfThenElse(hn::IsNaN(a), a, at_most(r, a));
  if constexpr (Kind == eq) return hn::VecFromMask(d, r == a);
  if constexpr (Kind == ne) return hn::VecFromMask(d, hn::Not(r == a));
  if constexpr (Kind == lt) return hn::VecFromMask(d, r < a);
  if constexpr (Kind == le) return hn::VecFromMask(d, r <= a);
  if constexpr (Kind == gt) return hn::VecFromMask(d, r > a);
  if constexpr (Kind == ge) return hn::VecFromMask(d, r >= a);
  if constexpr (Kind == bit_and) return hn::And(r, a);
  if constexpr (Kind == bit_or) return hn::Or(r, a);
  if constexpr (Kind == bit_xor) return hn::Xor(r, a);
  if constexpr (Kind == mul_add) return hn::MulAdd(r, a, b);
  if constexpr (Kind == add_product) return hn::MulAdd(a, b, r);
  if constexpr (Kind == StepKind::select) return hn::IfThenElse(hn::MaskFromVec(r), a, b);
}

/// What reducing nothing with add, max or min gives.
template <StepKind Combine, class T>
HWY_INLINE Vec<T> neutral() {
  constexpr T infinity = std::numeric_limits<T>::infinity();
  return splat<T>(Combine == StepKind::add ? 0 : Combine == StepKind::max ? -infinity : infinity);
}

// A register holds the bits of any type. The calling convention keeps eight vector parameters in registers.
#if HWY_TARGET == HWY_SCALAR
using Bits = uint64_t;
template <class T>
HWY_INLINE Vec<T> from_bits(Bits bits) {
  return splat(std::bit_cast<T>(static_cast<hwy::MakeUnsigned<T>>(bits)));
}
template <class T>
HWY_INLINE Bits to_bits(Vec<T> value) {
  return std::bit_cast<hwy::MakeUnsigned<T>>(hn::GetLane(value));
}
#elif (HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2) && defined(WEFT_MATRIX_TYPES)
// Clang passes a wide vector in memory unless the whole file is compiled for it, but a matrix in a register.
using Bits = float __attribute__((matrix_type(lanes<float>, 1)));
template <class T>
HWY_INLINE Vec<T> from_bits(Bits bits) {
  Vec<T> value;
  std::memcpy(&value.raw, &bits, sizeof(bits));
  return value;
}
template <class T>
HWY_INLINE Bits to_bits(Vec<T> value) {
  Bits bits;
  std::memcpy(&bits, &value.raw, sizeof(bits));
  return bits;
}
#elif HWY_TARGET < HWY_EMU128
using Bits = decltype(Vec<float>::raw);  // GCC would copy Highway's wrapper to the stack
template <class T>
HWY_INLINE Vec<T> from_bits(Bits bits) {
  return hn::BitCast(Tag<T>(), Vec<float>{bits});
}
template <class T>
HWY_INLINE Bits to_bits(Vec<T> value) {
  return hn::BitCast(Tag<float>(), value).raw;
}
#else
using Bits = Vec<float>;
template <class T>
HWY_INLINE Vec<T> from_bits(Bits bits) {
  return hn::BitCast(Tag<T>(), bits);
}
template <class T>
HWY_INLINE Bits to_bits(Vec<T> value) {
  return hn::BitCast(Tag<float>(), value);
}
#endif

#define WEFT_REGISTERS Bits r0, Bits r1, Bits r2, Bits r3, Bits r4, Bits r5, Bits r6, Bits r7
using StepFunction = void (*)(const Step*, Table, WEFT_REGISTERS);

HWY_INLINE void jump_to(const Step* step, Table table, WEFT_REGISTERS) {
  reinterpret_cast<StepFunction>(step->jump)(step, table, r0, r1, r2, r3, r4, r5, r6, r7);
}

/// Whatever a register happens to hold, at no cost.
HWY_INLINE Bits any_bits() {
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
  decltype(Vec<float>::raw) raw;
  asm volatile("" : "=v"(raw));
  return to_bits<float>({raw});
#else
  return to_bits<float>(hn::Zero(Tag<float>()));
#endif
}

HWY_INLINE void start_at(const Step* step, Table table) {
  jump_to(step, table, any_bits(), any_bits(), any_bits(), any_bits(), any_bits(), any_bits(), any_bits(),
          any_bits());
}

template <Plain Function>
void run_inline(const Step* step, Table table, Bits, Bits, Bits, Bits, Bits, Bits, Bits, Bits) {
  Function(*step, table);
  start_at(step + 1, table);
}

/// The step that holds a plain function, which is quicker than calling it.
template <Plain Function>
Jump inline_step() {
  return reinterpret_cast<Jump>(&run_inline<Function>);
}

/// The step that lets Action change the first Width registers, seen as vectors of T.
template <class Action, class T, int Width>
void run_step(const Step* step, Table table, WEFT_REGISTERS) {
  Bits bits[max_width] = {r0, r1, r2, r3, r4, r5, r6, r7};
  Vec<T> r[Width];
  WEFT_UNROLL for (int i = 0; i < Width; ++i) r[i] = from_bits<T>(bits[i]);
  Action::template apply<T, Width>(*step, table, r);
  WEFT_UNROLL for (int i = 0; i < Width; ++i) bits[i] = to_bits<T>(r[i]);
  jump_to(step + 1, table, bits[0], bits[1], bits[2], bits[3], bits[4], bits[5], bits[6], bits[7]);
}

/// Calls `visit` with the choice that equals `value`, as a constant.
template <auto... Choices, class T, class Visit>
Jump with_constant(T value, const Visit& visit) {
  Jump found = nullptr;
  ((found = value == Choices ? visit(std::integral_constant<T, Choices>()) : found), ...);
  return found;
}

template <class Action, class T>
Jump step_of_width(int width) {
  return reinterpret_cast<Jump>(width == 1   ? &run_step<Action, T, 1>
                                : width == 2 ? &run_step<Action, T, 2>
                                : width == 4 ? &run_step<Action, T, 4>
                                             : &run_step<Action, T, 8>);
}

}  // namespace weft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
