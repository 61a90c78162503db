// The floating functions that math_steps.cpp leaves out. They go from memory to memory, a vector at a time,
// so each is compiled only once for a type. The portable target has none.
#include "backends/cpu/simd/rare_math_steps.hpp"

#include "backends/cpu/simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/rare_math_steps.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/rare_math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace weft::cpu::HWY_NAMESPACE {
namespace {

#if HWY_TARGET < HWY_EMU128
using ir::Op;

template <Op Function, class V>
HWY_INLINE V compute(V a, V b) {
  if constexpr (Function == Op::floor) return hn::Floor(a);
  if constexpr (Function == Op::ceil) return hn::Ceil(a);
  if constexpr (Function == Op::round) return hn::Round(a);
  if constexpr (Function == Op::trunc) return hn::Trunc(a);
  if constexpr (Function == Op::expm1) return math::expm1(a);
  if constexpr (Function == Op::log1p) return math::log1p(a);
  if constexpr (Function == Op::sin) return math::sine<false>(a);
  if constexpr (Function == Op::cos) return math::sine<true>(a);
  if constexpr (Function == Op::tan) return math::tan(a);
  if constexpr (Function == Op::asin) return math::arc<false>(a);
  if constexpr (Function == Op::acos) return math::arc<true>(a);
  if constexpr (Function == Op::atan) return hn::CopySign(math::angle(hn::Abs(a), math::number<V>(1)), a);
  if constexpr (Function == Op::sinh) return math::hyperbolic<false>(a);
  if constexpr (Function == Op::cosh) return math::hyperbolic<true>(a);
  if constexpr (Function == Op::asinh) return math::asinh(a);
  if constexpr (Function == Op::acosh) return math::acosh(a);
  if constexpr (Function == Op::atanh) return math::atanh(a);
  if constexpr (Function == Op::erf) return math::wide_erf(a);
  if constexpr (Function == Op::gelu) return math::wide_gelu(a);
  if constexpr (Function == Op::gelu_slope) return math::wide_gelu_slope(a);
  if constexpr (Function == Op::floor_div) return math::floored<false>(a, b);
  if constexpr (Function == Op::mod) return math::floored<true>(a, b);
  if constexpr (Function == Op::pow) return math::pow(a, b);
  if constexpr (Function == Op::atan2) return math::atan2(a, b);
  if constexpr (Function == Op::copysign) return hn::CopySign(a, b);
  if constexpr (Function == Op::nextafter) return math::nextafter(a, b);
}

// The lanes for which `compute` does not hold.
template <Op Function, class V, class T = hn::TFromV<V>>
HWY_INLINE auto exceptional(V a, V b) {
  using Limits = std::numeric_limits<T>;
  if constexpr (Function == Op::sin || Function == Op::cos || Function == Op::tan) {
    return hn::Abs(a) > math::number<V>(math::largest_angle<V>);
  } else if constexpr (Function == Op::floor_div || Function == Op::mod) {
    return hn::Not(hn::And(hn::Abs(a / b) < splat(1 / Limits::epsilon()), hn::IsFinite(b)));
  } else if constexpr (Function == Op::nextafter) {
    return hn::Or(hn::Not(hn::Abs(a) >= splat(Limits::min())), hn::IsNaN(b));
  } else {
    return hn::MaskFromVec(hn::Zero(Tag<T>()));
  }
}

template <class T>
HWY_NOINLINE void evaluate_lanes(const Step& step, const T* a, const T* b, uint64_t chosen, T* out) {
  for (; chosen != 0; chosen &= chosen - 1) {
    const int lane = std::countr_zero(chosen);
    const Number first = real_number(a[(step.scalars & 1) != 0 ? 0 : lane]);
    const Number second = real_number(b[(step.scalars & 2) != 0 ? 0 : lane]);
    out[lane] = static_cast<T>(ir::evaluate(step.op, step.from, step.to, first, second).real);
  }
}

// Stores whole vectors, for which a temporary always has room.
template <Op Function, class T>
void map_vectors(const Step& step, Table table) {
  constexpr bool is_binary = Function >= Op::add;
  const Tag<T> d;
  const T* a = step.a.as<T>(table);
  const T* b = is_binary ? step.b.as<T>(table) : a;
  T* out = step.out.as<T>(table);
  const bool spreads_a = is_binary && (step.scalars & 1) != 0, spreads_b = (step.scalars & 2) != 0;
  for (int left = step.count; left > 0; left -= lanes<T>, out += lanes<T>) {
    const Vec<T> x = spreads_a ? load_scalar(a) : left >= lanes<T> ? hn::LoadU(d, a) : load_first(a, left);
    const Vec<T> y = !is_binary         ? x
                     : spreads_b        ? load_scalar(b)
                     : left >= lanes<T> ? hn::LoadU(d, b)
                                        : load_first(b, left);
    hn::StoreU(compute<Function>(x, y), d, out);
    if (const auto rest = exceptional<Function>(x, y); HWY_UNLIKELY(!hn::AllFalse(d, rest))) {
      uint64_t chosen = 0;
      hn::StoreMaskBits(d, hn::And(rest, hn::FirstN(d, left)), reinterpret_cast<uint8_t*>(&chosen));
      evaluate_lanes(step, a, b, chosen, out);
    }
    a += spreads_a ? 0 : lanes<T>;
    b += spreads_b ? 0 : lanes<T>;
  }
}

template <class T, Op... Functions>
Plain find_among(Op op) {
  Plain found = nullptr;
  ((found = op == Functions ? map_vectors<Functions, T> : found), ...);
  return found;
}

template <class T, Op... Others>
Plain find_typed(Op op) {
  using enum Op;
  return find_among<T, tan, asin, acos, atan, sinh, cosh, asinh, acosh, atanh, floor_div, mod, pow, atan2,
                    copysign, nextafter, Others...>(op);
}

Plain find_rare_math(Op op, DType dtype) {
  using enum Op;
  if (dtype == float32) return find_typed<float>(op);
  if (dtype != float64) return nullptr;
  return find_typed<double, floor, ceil, round, trunc, expm1, log1p, sin, cos, erf, gelu, gelu_slope>(op);
}
#else
Plain find_rare_math(ir::Op, DType) { return nullptr; }
#endif

}  // namespace
}  // namespace weft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::cpu {

HWY_EXPORT(find_rare_math);
Plain rare_math(ir::Op op, DType dtype) { return HWY_DYNAMIC_DISPATCH(find_rare_math)(op, dtype); }

}  // namespace weft::cpu
#endif
