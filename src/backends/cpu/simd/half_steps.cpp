// The steps that take the registers from and to the half types.
#include "backends/cpu/simd/kernels.hpp"
#include "backends/cpu/simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/half_steps.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/stored-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace weft::cpu::HWY_NAMESPACE {
namespace {

template <class S, HalfStep Kind, bool Short>
struct Halves {
  template <class T, int Width>
  static HWY_INLINE void apply(const Step& step, Table table, Vec<T>* r) {
    uint16_t* at = step.a.as<uint16_t>(table);
    const int count = step.count;
    WEFT_UNROLL for (int i = 0; i < Width; ++i, at += lanes<T>) {
      const int own = Short ? elements_in<T, Width>(i, count) : lanes<T>;
      if constexpr (Kind == HalfStep::round) {
        r[i] = S::nearest(r[i]);
      } else if constexpr (Kind == HalfStep::load) {
        r[i] = own >= lanes<T> ? S::load(at) : own > 0 ? S::load(at, own) : hn::Zero(Tag<T>());
      } else if (own > 0) {
        own >= lanes<T> ? S::store(r[i], at) : S::store(r[i], at, own);
      }
    }
  }
};

template <class S>
Jump find_typed(HalfStep kind, int width, int count) {
  return with_constant<HalfStep::load, HalfStep::store, HalfStep::round>(kind, [&](auto own) {
    return count == width * lanes<float>
               ? step_of_width<Halves<S, own(), false>, float>(width)
               : step_of_width<Halves<S, own(), own() != HalfStep::round>, float>(width);
  });
}

Jump find_half_step(HalfStep kind, DType half, int width, int count) {
  return (half == float16 ? find_typed<Stored<float16>> : find_typed<Stored<bfloat16>>)(kind, width, count);
}

}  // namespace
}  // namespace weft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::cpu {

HWY_EXPORT(find_half_step);
Jump half_step(HalfStep kind, DType half, int width, int count) {
  return HWY_DYNAMIC_DISPATCH(find_half_step)(kind, half, width, count);
}

}  // namespace weft::cpu
#endif
