// A square of vectors, transposed in the registers. Included once for each target.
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

}  // namespace weft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
