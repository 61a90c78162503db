// From several vectors to their lanes: a transposition, or their totals. Included once for each target.
#if defined(WEFT_CPU_TRANSPOSE_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef WEFT_CPU_TRANSPOSE_INL
#undef WEFT_CPU_TRANSPOSE_INL
#else
#define WEFT_CPU_TRANSPOSE_INL
#endif

#include "backends/cpu/simd/registers-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace weft::cpu::HWY_NAMESPACE {

template <class T>
HWY_INLINE void transpose([[maybe_unused]] Vec<T>* rows) {
#if HWY_TARGET != HWY_SCALAR
  const Tag<T> d;
  constexpr int half = lanes<T> / 2;
  WEFT_UNROLL for (int round = 1; round < lanes<T>; round *= 2) {
    Vec<T> next[lanes<T>];
    WEFT_UNROLL for (int i = 0; i < half; ++i) {
      next[i] = hn::ConcatEven(d, rows[2 * i + 1], rows[2 * i]);
      next[i + half] = hn::ConcatOdd(d, rows[2 * i + 1], rows[2 * i]);
    }
    WEFT_UNROLL for (int i = 0; i < lanes<T>; ++i) rows[i] = next[i];
  }
#endif
}

/// Lane i of the result combines the lanes of totals[i].
template <StepKind Combine, class T, int Rows>
HWY_INLINE Vec<T> gather_totals(Vec<T>* totals) {
#if HWY_TARGET != HWY_SCALAR
  const Tag<T> d;
  WEFT_UNROLL for (int spread = 1; spread < lanes<T>; spread *= 2) {
    WEFT_UNROLL for (int i = 0; i < Rows; i += 2 * spread) {
      const Vec<T> upper = totals[i + spread < Rows ? i + spread : i];
      totals[i] = step_result<Combine>(hn::ConcatEven(d, upper, totals[i]),
                                       hn::ConcatOdd(d, upper, totals[i]), upper);
    }
  }
#endif
  return totals[0];
}

/// How many sums along rows are formed together.
template <class T>
inline constexpr int dot_group = std::min(4, lanes<T>);

}  // namespace weft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
