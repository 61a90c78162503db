// Operations from memory to memory: integers, conversions and whatever else has no register form.
// They are plain loops, which the compiler vectorises for each target.
#include <bit>
#include <cmath>
#include <type_traits>

#include "backends/cpu/simd/kernels.hpp"
#include "backends/cpu/simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/span_steps.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/registers-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace weft::cpu::HWY_NAMESPACE {
namespace {

using ir::Op;

template <Op Operation, class Out, class In>
HWY_INLINE Out compute(In a, In b) {
  if constexpr (Operation == Op::cast && std::is_floating_point_v<In> && std::is_integral_v<Out>) {
    // It saturates, and NaN gives 0. Masks stand for branches, so that loops vectorise.
    using Bits = std::conditional_t<sizeof(In) == 4, int32_t, int64_t>;
    constexpr In limit = -static_cast<In>(std::numeric_limits<Out>::min());
    const auto inside = std::bit_cast<In>(std::bit_cast<Bits>(a) & -Bits{std::abs(a) < limit});
    return static_cast<Out>(inside) | (std::numeric_limits<Out>::max() & -Out{a >= limit}) |
           (std::numeric_limits<Out>::min() & -Out{a <= -limit});
  }
  if constexpr (Operation == Op::cast) return static_cast<Out>(a);
  if constexpr (Operation == Op::mul && std::is_floating_point_v<In>) return a * b;
  if constexpr (Operation == Op::eq) return a == b ? -1 : 0;
  if constexpr (Operation == Op::ne) return a != b ? -1 : 0;
  if constexpr (Operation == Op::lt) return a < b ? -1 : 0;
  if constexpr (Operation == Op::le) return a <= b ? -1 : 0;
  if constexpr (std::is_integral_v<In>) {
    using Bits = std::make_unsigned_t<In>;
    const auto x = static_cast<Bits>(a);
    const auto y = static_cast<Bits>(b);
    if constexpr (Operation == Op::add) return x + y;
    if constexpr (Operation == Op::sub) return x - y;
    if constexpr (Operation == Op::mul) return x * y;
    if constexpr (Operation == Op::max) return a > b ? a : b;
    if constexpr (Operation == Op::min) return a < b ? a : b;
    if constexpr (Operation == Op::bit_and) return a & b;
    if constexpr (Operation == Op::bit_or) return a | b;
    if constexpr (Operation == Op::bit_xor) return a ^ b;
    if constexpr (Operation == Op::shift_left) return y < 8 * sizeof(In) ? x << y : 0;
    if constexpr (Operation == Op::shift_right) return a >> (y < 8 * sizeof(In) ? y : 8 * sizeof(In) - 1);
    if constexpr (Operation == Op::floor_div || Operation == Op::mod) {
      if (b == 0 || b == -1) return Operation == Op::mod ? 0 : x * y;
      const bool rounds_up = a % b != 0 && (a < 0) != (b < 0);
      return Operation == Op::mod ? a % b + (rounds_up ? b : 0) : a / b - (rounds_up ? 1 : 0);
    }
  }
}

// A loop of fixed length needs no remainder, which is what compilers ask for before they vectorise at -O2.
constexpr int group = 16;

template <Op Operation, class Out, class In, int AStride, int BStride>
HWY_INLINE void map_groups(Out* HWY_RESTRICT out, const In* HWY_RESTRICT a, const In* HWY_RESTRICT b,
                           int count) {
  for (; count >= group; count -= group, out += group, a += group * AStride, b += group * BStride) {
    for (int i = 0; i < group; ++i) out[i] = compute<Operation, Out>(a[i * AStride], b[i * BStride]);
  }
  for (int i = 0; i < count; ++i) out[i] = compute<Operation, Out>(a[i * AStride], b[i * BStride]);
}

template <Op Operation, class Out, class In, int Scalars>
HWY_INLINE void map(const Step& step, Table table) {
  const In* a = step.a.as<In>(table);
  const In* b = Operation == Op::cast ? a : step.b.as<In>(table);
  map_groups<Operation, Out, In, 1 - Scalars % 2, 1 - Scalars / 2>(step.out.as<Out>(table), a, b,
                                                                   Scalars == 3 ? 1 : step.count);
}

template <Op Operation, class Out, class In>
Jump find_map(int scalars) {
  if constexpr (Operation != Op::cast) {
    if (scalars == 1) return inline_step<map<Operation, Out, In, 1>>();
    if (scalars == 2) return inline_step<map<Operation, Out, In, 2>>();
  }
  return scalars == 0 ? inline_step<map<Operation, Out, In, 0>>() : inline_step<map<Operation, Out, In, 3>>();
}

template <class Out, class In, Op... Operations>
Jump find_among(const Step& step) {
  Jump found = nullptr;
  ((found = step.op == Operations ? find_map<Operations, Out, In>(step.scalars) : found), ...);
  return found;
}

template <class In>
Jump find_typed(const Step& step) {
  using enum Op;
  if (step.op == cast) {
    if (step.to == float32) return find_among<float, In, cast>(step);
    if (step.to == float64) return find_among<double, In, cast>(step);
    if (step.to == int32) return find_among<int32_t, In, cast>(step);
    if (step.to == int64) return find_among<int64_t, In, cast>(step);
  } else if constexpr (!std::is_same_v<In, float>) {
    if (ir::is_comparison(step.op)) return find_among<int32_t, In, eq, ne, lt, le>(step);
    if constexpr (std::is_integral_v<In>) {
      return find_among<In, In, add, sub, mul, max, min, bit_and, bit_or, bit_xor, shift_left, shift_right,
                        floor_div, mod>(step);
    }
  }
  return nullptr;
}

template <Op Operation, class T>
void fold(const Step& step, Table table) {
  const auto combine = [](T a, T b) HWY_ATTR { return compute<Operation, T>(a, b); };
  const T* a = step.a.as<T>(table);
  int count = step.count;
  T folded[2 * lanes<T>];
  if constexpr (Operation != Op::mul || !std::is_same_v<T, int64_t>) {  // which Highway lacks
    if (count >= 2 * lanes<T>) {
      const Tag<T> d;
      Vec<T> totals = hn::LoadU(d, a);
      for (a += lanes<T>, count -= lanes<T>; count >= lanes<T>; a += lanes<T>, count -= lanes<T>) {
        const Vec<T> more = hn::LoadU(d, a);
        if constexpr (Operation == Op::add) totals = totals + more;
        if constexpr (Operation == Op::mul) totals = totals * more;
        if constexpr (Operation == Op::max) totals = hn::Max(totals, more);
        if constexpr (Operation == Op::min) totals = hn::Min(totals, more);
      }
      hn::StoreU(totals, d, folded);
      hn::StoreU(load_first(a, count), d, folded + lanes<T>);
      a = folded;
      count += lanes<T>;
    }
  }
  T total = a[0];
  int next = 1;
  // Short chains, which do not wait for each other.
  for (; next + 8 <= count; next += 8) {
    const auto four = [&](const T* at)
                          HWY_ATTR { return combine(combine(at[0], at[1]), combine(at[2], at[3])); };
    total = combine(total, combine(four(a + next), four(a + next + 4)));
  }
  for (; next < count; ++next) total = combine(total, a[next]);
  *step.out.as<T>(table) = total;
}

Jump find_fold_step(Op op, DType dtype) {
  using enum Op;
  if (dtype == float32 || dtype == float64)
    return dtype == float32 ? inline_step<fold<mul, float>>() : inline_step<fold<mul, double>>();
  if (dtype == bool_) op = op == max ? min : max;  // true is -1
  return with_constant<add, mul, max, min>(op, [&](auto own) {
    return dtype == int64 ? inline_step<fold<own(), int64_t>>() : inline_step<fold<own(), int32_t>>();
  });
}

Jump find_span_step(const Step& step) {
  switch (step.from) {
    case uint8:
    case int32: return find_typed<int32_t>(step);
    case int64: return find_typed<int64_t>(step);
    case float32: return find_typed<float>(step);
    case float64: return find_typed<double>(step);
    default: return nullptr;
  }
}

}  // namespace
}  // namespace weft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::cpu {

HWY_EXPORT(find_fold_step);
Jump fold_step(ir::Op op, DType dtype) { return HWY_DYNAMIC_DISPATCH(find_fold_step)(op, dtype); }

HWY_EXPORT(find_span_step);
Jump span_step(const Step& step) { return HWY_DYNAMIC_DISPATCH(find_span_step)(step); }

}  // namespace weft::cpu
#endif
