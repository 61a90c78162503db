// The steps that take the registers from and to the types that are stored narrower than their lanes.
#include "backends/cpu/simd/kernels.hpp"
#include "backends/cpu/simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/narrow_steps.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/stored-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace weft::cpu::HWY_NAMESPACE {
namespace {

template <class S, NarrowStep Kind, bool Short>
struct Narrow {
  template <class T, int Width>
  static HWY_INLINE void apply(const Step& step, Table table, Vec<T>* r) {
    auto* at = step.a.as<typename S::Element>(table);
    const int count = step.count;
    WEFT_UNROLL for (int i = 0; i < Width; ++i, at += lanes<T>) {
      const int own = Short ? elements_in<T, Width>(i, count) : lanes<T>;
      if constexpr (Kind == NarrowStep::round) {
        r[i] = S::nearest(r[i]);
      } else if constexpr (Kind == NarrowStep::load) {
        r[i] = own >= lanes<T> ? S::load(at) : own > 0 ? S::load(at, own) : hn::Zero(Tag<T>());
      } else if (own > 0) {
        own >= lanes<T> ? S::store(r[i], at) : S::store(r[i], at, own);
      }
    }
  }
};

template <class S, class T = typename S::Real>
Jump find_typed(NarrowStep kind, int width, int count) {
  if constexpr (std::is_floating_point_v<T>) {
    if (kind == NarrowStep::round) return step_of_width<Narrow<S, NarrowStep::round, false>, T>(width);
  }
  return with_constant<NarrowStep::load, NarrowStep::store>(kind, [&](auto own) {
    return count == width * lanes<T> ? step_of_width<Narrow<S, own(), false>, T>(width)
                                     : step_of_width<Narrow<S, own(), true>, T>(width);
  });
}

Jump find_narrow_step(NarrowStep kind, DType stored, int width, int count) {
  return with_narrow(stored, [&]<class S>(S) { return find_typed<S>(kind, width, count); });
}

}  // namespace
}  // namespace weft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::cpu {

HWY_EXPORT(find_narrow_step);
Jump narrow_step(NarrowStep kind, DType stored, int width, int count) {
  return HWY_DYNAMIC_DISPATCH(find_narrow_step)(kind, stored, width, count);
}

}  // namespace weft::cpu
#endif
