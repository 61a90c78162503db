// The steps that apply an elementary function to the registers. The portable target has none, and calls
// the C library instead.
#include "backends/cpu/simd/interleave.hpp"

#include <cmath>

#include "backends/cpu/simd/kernels.hpp"
#include "backends/cpu/simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/math_steps.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace weft::cpu::HWY_NAMESPACE {
namespace {

#if HWY_TARGET < HWY_EMU128
using ir::Op;

HWY_NOINLINE Vec<float> sine_of_any_angle(Vec<float> x, bool cosine) {
  HWY_ALIGN float angles[lanes<float>];
  hn::Store(x, Tag<float>(), angles);
  for (float& angle : angles) angle = cosine ? std::cos(angle) : std::sin(angle);
  return hn::Load(Tag<float>(), angles);
}

template <Op Function, class V>
HWY_INLINE V compute(V x) {
  if constexpr (Function == Op::floor) return hn::Floor(x);
  if constexpr (Function == Op::ceil) return hn::Ceil(x);
  if constexpr (Function == Op::round) return hn::Round(x);
  if constexpr (Function == Op::trunc) return hn::Trunc(x);
  if constexpr (Function == Op::exp) return math::exp(x);
  if constexpr (Function == Op::expm1) return math::expm1(x);
  if constexpr (Function == Op::log) return math::log(x);
  if constexpr (Function == Op::log1p) return math::log1p(x);
  if constexpr (Function == Op::tanh) return math::tanh(x);
  if constexpr (Function == Op::sigmoid) return math::sigmoid(x);
  if constexpr (Function == Op::erf) return math::erf(x);
  if constexpr (Function == Op::gelu) return math::gelu(x);
  if constexpr (Function == Op::gelu_slope) return math::gelu_slope(x);
  if constexpr (Function == Op::sin || Function == Op::cos) {
    const V near = math::sine < Function == Op::cos > (x);
    const auto is_far = hn::Abs(x) > math::number<V>(math::largest_angle<V>);
    if (HWY_LIKELY(hn::AllFalse(Tag<float>(), is_far))) return near;
    return hn::IfThenElse(is_far, sine_of_any_angle(x, Function == Op::cos), near);
  }
}

template <Op Function>
struct Apply {
  template <class T, int Width>
  static HWY_INLINE void apply(const Step&, Table, Vec<T>* r) {
    WEFT_UNROLL for (int i = 0; i < Width; ++i) r[i] = compute<Function>(r[i]);
  }
};

// A lane's result does not depend on the other lanes, and so not on how a loop is cut into blocks.
struct SingleExp {
  template <class T, int Width>
  static HWY_INLINE void apply(const Step&, Table, Vec<T>* r) {
    const Vec<T> limit = splat(math::largest_modest_exponent);
    Vec<T> greatest = limit;
    WEFT_UNROLL for (int i = 0; i < Width; ++i) greatest = at_least(greatest, r[i]);
    if (HWY_LIKELY(hn::AllTrue(Tag<T>(), greatest == limit))) {
      WEFT_UNROLL for (int i = 0; i < Width; ++i) r[i] = math::modest_exp(r[i]);
    } else {
      WEFT_UNROLL for (int i = 0; i < Width; ++i) r[i] =
          hn::IfThenElse(r[i] > limit, math::exp(r[i]), math::modest_exp(r[i]));
    }
  }
};

template <class T, Op... Functions>
Jump find_among(Op op, int width) {
  Jump found = nullptr;
  ((found = op == Functions ? step_of_width<Apply<Functions>, T>(width) : found), ...);
  return found;
}

Jump find_math_step(Op op, DType dtype, int width) {
  using enum Op;
  if (dtype == float64) return find_among<double, exp, log, tanh, sigmoid>(op, width);
  if (op == exp)
    return step_of_width<std::conditional_t<HWY_TARGET == HWY_AVX3, Apply<exp>, SingleExp>, float>(width);
  return find_among<float, floor, ceil, round, trunc, expm1, log, log1p, tanh, sigmoid, erf, gelu, gelu_slope,
                    sin, cos>(op, width);
}
#else
Jump find_math_step(ir::Op, DType, int) { return nullptr; }
#endif

}  // namespace
}  // namespace weft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::cpu {

HWY_EXPORT(find_math_step);
Jump math_step(ir::Op op, DType dtype, int width) {
  if (op == ir::Op::gelu || op == ir::Op::gelu_slope) fit_gelu_curves();
  return HWY_DYNAMIC_DISPATCH(find_math_step)(op, dtype, width);
}

}  // namespace weft::cpu
#endif
