// The steps that load, store and do arithmetic on the registers.
#include <array>
#include <limits>
#include <utility>

#include "backends/cpu/simd/kernels.hpp"
#include "backends/cpu/simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/register_steps.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/registers-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace weft::cpu::HWY_NAMESPACE {
namespace {

using enum StepKind;

template <StepKind Kind, class V>
HWY_INLINE V compute(V r, V a, V b) {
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
  if constexpr (Kind == StepKind::select) return hn::Or(hn::And(r, a), hn::AndNot(r, b));
}

template <bool Scalar, class T>
HWY_INLINE Vec<T> operand(const T* from, int vector) {
  return Scalar ? load_scalar(from) : hn::LoadU(Tag<T>(), from + vector * lanes<T>);
}

template <StepKind Kind, int Scalars>
struct Arithmetic {
  template <class T, int Width>
  static HWY_INLINE void apply(const Step& step, Table table, Vec<T>* r) {
    constexpr int operands = operand_count(Kind);
    const T* a = step.a.as<T>(table);
    const T* b = step.b.as<T>(table);
    WEFT_UNROLL for (int i = 0; i < Width; ++i) {
      r[i] = compute<Kind>(r[i], operands > 0 ? operand < (Scalars & 1) != 0 > (a, i) : r[i],
                           operands > 1 ? operand < (Scalars & 2) != 0 > (b, i) : r[i]);
    }
  }
};

template <StepKind Kind>
struct Move {
  template <class T, int Width>
  static HWY_INLINE void apply(const Step& step, Table table, Vec<T>* r) {
    T* at = (Kind == load_short ? step.a : step.out).as<T>(table);
    if constexpr (Kind == StepKind::store_first) {
      const T value = hn::GetLane(r[0]);
      std::memcpy(at, &value, sizeof(T));
      return;
    }
    const int count = step.count;
#if HWY_TARGET == HWY_AVX3
    if constexpr (Width == 1 && (Kind == load_short || Kind == store_short)) {
      // A plain access is quicker than a masked one, above all when it misses the cache.
      const hn::Half<Tag<T>> half;
      if (count == lanes<T> / 2) {
        if constexpr (Kind == load_short) r[0] = hn::ZeroExtendVector(Tag<T>(), hn::LoadU(half, at));
        if constexpr (Kind == store_short) hn::StoreU(hn::LowerHalf(half, r[0]), half, at);
        return;
      }
    }
#endif
    WEFT_UNROLL for (int i = 0; i < Width; ++i, at += lanes<T>) {
      const int left = count - i * lanes<T>;
      // Only AVX-512 masks a vector for nothing.
      const bool branches = HWY_TARGET != HWY_AVX3;
      const bool whole = Kind == store || i < Width / 2 || (branches && left >= lanes<T>);
      if (!whole && branches && left <= 0) {
        if constexpr (Kind == load_short) r[i] = hn::Zero(Tag<T>());
      } else if constexpr (Kind == load_short) {
        r[i] =
            whole ? hn::LoadU(Tag<T>(), at) : HWY_NAMESPACE::load_first(at, elements_in<T, Width>(i, count));
      } else if (whole) {
        hn::StoreU(r[i], Tag<T>(), at);
      } else {
        HWY_NAMESPACE::store_first<T>(r[i], at, elements_in<T, Width>(i, count));
      }
    }
  }
};

template <StepKind Combine>
struct FoldLanes {
  template <class T, int Width>
  static HWY_INLINE void apply(const Step& step, Table, Vec<T>* r) {
    const Tag<T> d;
    constexpr T infinity = std::numeric_limits<T>::infinity();
    const Vec<T> neutral = splat<T>(Combine == add ? 0 : Combine == max ? -infinity : infinity);
    WEFT_UNROLL for (int i = Width / 2; i < Width; ++i) {
      r[i] = hn::IfThenElse(hn::FirstN(d, elements_in<T, Width>(i, step.count)), r[i], neutral);
    }
    WEFT_UNROLL for (int i = Width - 1; i > 0; --i) r[(i - 1) / 2] =
        compute<Combine>(r[(i - 1) / 2], r[i], r[i]);
    if constexpr (Combine == add) {
      r[0] = hn::SumOfLanes(d, r[0]);
    } else if (hn::AllFalse(d, hn::IsNaN(r[0]))) {
      r[0] = Combine == max ? hn::MaxOfLanes(d, r[0]) : hn::MinOfLanes(d, r[0]);
    } else {
      r[0] = splat(std::numeric_limits<T>::quiet_NaN());
    }
  }
};

template <StepKind Kind, class T>
Jump find_typed(int width, int scalars) {
  if constexpr (sizeof(T) == 8 && Kind >= eq && Kind != mul_add && Kind != add_product && Kind != bit_and &&
                Kind != bit_xor) {
    return nullptr;  // masks have 32 bits
  } else if constexpr (Kind >= sum_lanes && Kind <= min_lanes) {
    return step_of_width<FoldLanes<Kind == sum_lanes ? add : Kind == max_lanes ? max : min>, T>(width);
  } else if constexpr (Kind >= load_short && Kind <= StepKind::store_first) {
    return step_of_width<Move<Kind>, T>(width);
  } else {
    if constexpr (operand_count(Kind) == 2) {
      if (scalars == 3) return step_of_width<Arithmetic<Kind, 3>, T>(width);
      if (scalars == 2) return step_of_width<Arithmetic<Kind, 2>, T>(width);
    }
    if constexpr (operand_count(Kind) > 0) {
      if (scalars == 1) return step_of_width<Arithmetic<Kind, 1>, T>(width);
    }
    return step_of_width<Arithmetic<Kind, 0>, T>(width);
  }
}

template <int... Kinds>
Jump find_among(std::integer_sequence<int, Kinds...>, int kind, bool wide, int width, int scalars) {
  static constexpr std::array narrow_finders{find_typed<static_cast<StepKind>(Kinds), float>...};
  static constexpr std::array wide_finders{find_typed<static_cast<StepKind>(Kinds), double>...};
  return (wide ? wide_finders : narrow_finders)[kind](width, scalars);
}

Jump find_register_step(StepKind kind, bool wide, int width, int scalars) {
  return find_among(std::make_integer_sequence<int, step_kinds>(), static_cast<int>(kind), wide, width,
                    scalars);
}

}  // namespace
}  // namespace weft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::cpu {

HWY_EXPORT(find_register_step);
Jump register_step(StepKind kind, bool wide, int width, int scalars) {
  return HWY_DYNAMIC_DISPATCH(find_register_step)(kind, wide, width, scalars);
}

}  // namespace weft::cpu
#endif
