// The steps that load, store and do arithmetic on the registers.
#include <algorithm>
#include <array>
#include <limits>
#include <span>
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

template <bool Scalar, class T>
HWY_INLINE Vec<T> operand(const T* from, int vector) {
  return Scalar ? load_scalar(from) : hn::LoadU(Tag<T>(), from + vector * lanes<T>);
}

/// One vector of a block of `count` elements, with zeros after them.
template <class T, int Width>
HWY_INLINE Vec<T> short_operand(const T* from, int vector, int count) {
  const T* at = from + vector * lanes<T>;
  const int left = count - vector * lanes<T>;
  // Only AVX-512 masks a vector for nothing.
  constexpr bool branches = HWY_TARGET != HWY_AVX3;
  if (vector < Width / 2 || (branches && left >= lanes<T>)) return hn::LoadU(Tag<T>(), at);
  if (branches && left <= 0) return hn::Zero(Tag<T>());
  return HWY_NAMESPACE::load_first(at, elements_in<T, Width>(vector, count));
}

template <StepKind Kind>
struct WithShort {
  template <class T, int Width>
  static HWY_INLINE void apply(const Step& step, Table table, Vec<T>* r) {
    const T* a = step.a.as<T>(table);
    const int count = step.count;
    WEFT_UNROLL for (int i = 0; i < Width; ++i) r[i] =
        step_result<Kind>(r[i], short_operand<T, Width>(a, i, count), r[i]);
  }
};

template <StepKind Kind, int Scalars, bool Loads = false, bool Stores = false>
struct Arithmetic {
  template <class T, int Width>
  static HWY_INLINE void apply(const Step& step, Table table, Vec<T>* r) {
    constexpr int operands = operand_count(Kind);
    const T* a = step.a.as<T>(table);
    const T* b = step.b.as<T>(table);
    const T* c = step.c.as<T>(table);
    WEFT_UNROLL for (int i = 0; i < Width; ++i) {
      if constexpr (Loads) r[i] = operand<false>(c, i);
      r[i] = step_result<Kind>(r[i], operands > 0 ? operand < (Scalars & 1) != 0 > (a, i) : r[i],
                               operands > 1 ? operand < (Scalars & 2) != 0 > (b, i) : r[i]);
    }
    T* out = step.out.as<T>(table);
    WEFT_UNROLL for (int i = 0; Stores && i < Width; ++i) hn::StoreU(r[i], Tag<T>(), out + i * lanes<T>);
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
    WEFT_UNROLL for (int i = 0; i < Width; ++i) {
      const int left = count - i * lanes<T>;
      constexpr bool branches = HWY_TARGET != HWY_AVX3;
      if constexpr (Kind == load_short) {
        r[i] = short_operand<T, Width>(at, i, count);
      } else if (Kind == store || i < Width / 2 || (branches && left >= lanes<T>)) {
        hn::StoreU(r[i], Tag<T>(), at + i * lanes<T>);
      } else if (!branches || left > 0) {
        HWY_NAMESPACE::store_first<T>(r[i], at + i * lanes<T>, elements_in<T, Width>(i, count));
      }
    }
  }
};

template <StepKind Combine>
struct FoldLanes {
  template <class T, int Width>
  static HWY_INLINE void apply(const Step& step, Table, Vec<T>* r) {
    const Tag<T> d;
    WEFT_UNROLL for (int i = Width / 2; i < Width; ++i) {
      r[i] = hn::IfThenElse(hn::FirstN(d, elements_in<T, Width>(i, step.count)), r[i], neutral<Combine, T>());
    }
    WEFT_UNROLL for (int i = Width - 1; i > 0; --i) r[(i - 1) / 2] =
        step_result<Combine>(r[(i - 1) / 2], r[i], r[i]);
    if constexpr (Combine == add) {
      r[0] = hn::SumOfLanes(d, r[0]);
    } else if (hn::AllFalse(d, hn::IsNaN(r[0]))) {
#if HWY_TARGET == HWY_EMU128  // whose own folds start from a finite number
      const auto all = std::span(r[0].raw, lanes<T>);
      r[0] = splat(Combine == max ? std::ranges::max(all) : std::ranges::min(all));
#else
      r[0] = Combine == max ? hn::MaxOfLanes(d, r[0]) : hn::MinOfLanes(d, r[0]);
#endif
    } else {
      r[0] = splat(std::numeric_limits<T>::quiet_NaN());
    }
  }
};

template <StepKind Kind, class T, int Scalars, bool Loads, bool Stores>
Jump find_arithmetic(int width) {
  using Action = Arithmetic<Kind, Scalars, Loads, Stores>;
  if constexpr (Loads || Stores) {
    return reinterpret_cast<Jump>(&run_step<Action, T, max_width>);
  } else {
    return step_of_width<Action, T>(width);
  }
}

template <StepKind Kind, class T, bool Loads, bool Stores>
Jump find_typed(int width, int scalars) {
  if constexpr ((Loads || Stores) && (HWY_TARGET >= HWY_EMU128 || (Kind >= sum_lanes && Kind <= load))) {
    return nullptr;
  } else if constexpr (Kind >= sum_lanes && Kind <= min_lanes) {
    return step_of_width<FoldLanes<Kind == sum_lanes ? add : Kind == max_lanes ? max : min>, T>(width);
  } else if constexpr (Kind >= load_short && Kind <= StepKind::store_first) {
    return step_of_width<Move<Kind>, T>(width);
  } else {
    if constexpr (operand_count(Kind) == 2) {
      if (scalars == 3) return find_arithmetic<Kind, T, 3, Loads, Stores>(width);
      if (scalars == 2) return find_arithmetic<Kind, T, 2, Loads, Stores>(width);
    }
    if constexpr (operand_count(Kind) > 0) {
      if (scalars == 1) return find_arithmetic<Kind, T, 1, Loads, Stores>(width);
    }
    return find_arithmetic<Kind, T, 0, Loads, Stores>(width);
  }
}

template <class T, bool Loads, bool Stores, int... Kinds>
Jump find_among(std::integer_sequence<int, Kinds...>, StepKind kind, int width, int scalars) {
  static constexpr std::array finders{find_typed<static_cast<StepKind>(Kinds), T, Loads, Stores>...};
  return finders[static_cast<int>(kind)](width, scalars);
}

constexpr std::make_integer_sequence<int, step_kinds> all_kinds;

Jump find_register_step(StepKind kind, bool wide, int width, int scalars) {
  return wide ? find_among<double, false, false>(all_kinds, kind, width, scalars)
              : find_among<float, false, false>(all_kinds, kind, width, scalars);
}

Jump find_short_step(StepKind kind, bool wide, int width) {
  return with_constant<add, sub, sub_from, mul, scale>(kind, [&](auto own) {
    return wide ? step_of_width<WithShort<own()>, double>(width)
                : step_of_width<WithShort<own()>, float>(width);
  });
}

Jump find_fused_step(StepKind kind, int scalars, bool loads, bool stores) {
  if (!loads) return find_among<float, false, true>(all_kinds, kind, max_width, scalars);
  if (!stores) return find_among<float, true, false>(all_kinds, kind, max_width, scalars);
  return find_among<float, true, true>(all_kinds, kind, max_width, scalars);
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

HWY_EXPORT(find_short_step);
Jump short_step(StepKind kind, bool wide, int width) {
  return HWY_DYNAMIC_DISPATCH(find_short_step)(kind, wide, width);
}

HWY_EXPORT(find_fused_step);
Jump fused_step(StepKind kind, int scalars, bool loads, bool stores) {
  return HWY_DYNAMIC_DISPATCH(find_fused_step)(kind, scalars, loads, stores);
}

}  // namespace weft::cpu
#endif
