#include "backends/cpu/simd/term_steps.hpp"

#include <array>
#include <utility>

#include "backends/cpu/simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/term_steps.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/registers-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace weft::cpu::HWY_NAMESPACE {
namespace {

#if HWY_TARGET < HWY_EMU128
using enum ShortTerm::Place;
using Outer = ShortTerm::Outer;

// Only those that are over 1.5 times as fast as their separate steps: distances, products over a semiring,
// and their gradients with either axis on the lanes.
constexpr auto compiled_terms() {
  using enum StepKind;
  constexpr int one = 1 << a, two = one | 1 << b;
  std::array<ShortTerm, 51> terms;
  ShortTerm* next = terms.data();
  for (const StepKind inner : {add, mul, sub, sub_from}) {
    for (const StepKind combine : {max, min}) *next++ = {combine, inner, Outer::none, one};
    for (const Outer outer : {Outer::below, Outer::above}) {
      *next++ = {add, inner, outer, one | 1 << y, 1 << y};
      *next++ = {add, inner, outer, one | 1 << y | 1 << q, one};
      *next++ = {add, inner, outer, two, one};
    }
    if (inner == mul) continue;
    *next++ = {add, inner, Outer::abs, one};
    *next++ = {max, inner, Outer::abs, one};
    *next++ = {add, inner, Outer::square, one};
    *next++ = {add, inner, Outer::scale, one | 1 << p, one};
    *next++ = {add, inner, Outer::scale, two, one};
  }
  *next++ = {add, load, Outer::scale, one};
  *next++ = {add, sub, Outer::order, two, one};
  *next++ = {add, sub, Outer::order, one | 1 << p | 1 << q, one};
  *next++ = {add, sub, Outer::order, one};
  return terms;
}

// The bits of a sum, from the multipliers: with the total's, the adders would have twice their share.
template <StepKind Kind, class V>
HWY_INLINE V inner_result(V first, V second) {
  const V one = splat<hn::TFromV<V>>(1);
  if constexpr (Kind == StepKind::add) return hn::MulAdd(first, one, second);
  if constexpr (Kind == StepKind::sub) return hn::NegMulAdd(second, one, first);
  if constexpr (Kind == StepKind::sub_from) return hn::NegMulAdd(first, one, second);
  return Kind == StepKind::load ? first : first * second;
}

// Comparisons use the adders too. Without mask registers, a blend costs more than clearing the term.
template <class Mask, class V>
HWY_INLINE V add_where(Mask mask, V total, V term) {
  if constexpr (HWY_TARGET == HWY_AVX3)
    return hn::IfThenElse(mask, inner_result<StepKind::add>(term, total), total);
  return total + hn::IfThenElseZero(mask, term);
}

template <ShortTerm Term, bool Masks, class V>
HWY_INLINE V with_term(V total, const V* x) {
  if constexpr (Term.outer == Outer::order)
    return add_where(x[b] < x[a], add_where(x[a] < x[b], total, x[p]), x[q]);
  V t = inner_result<Term.inner>(x[a], x[b]);
  if constexpr (Term.outer == Outer::square) return hn::MulAdd(t, t, total);
  if constexpr (Term.outer == Outer::abs) t = hn::Abs(t);
  if constexpr (Term.outer == Outer::scale) {
    const V sum = hn::MulAdd(t, x[p], total), zero = hn::Zero(hn::DFromV<V>());
    return Masks ? hn::IfThenElse(hn::Or(t == zero, x[p] == zero), total, sum) : sum;
  }
  if constexpr (Term.outer == Outer::below) t = hn::IfThenElse(t < x[y], x[p], x[q]);
  if constexpr (Term.outer == Outer::above) t = hn::IfThenElse(x[y] < t, x[p], x[q]);
  return step_result<Term.combine>(total, t, t);
}

template <ShortTerm Term>
struct ReduceTerms {
  struct Stream {
    Operand first;
    int64_t stride;
  };

  // A zero only has something to hide where plain products give NaN.
  template <class T, int Width>
  static HWY_INLINE void apply(const Step& step, Table table, Vec<T>* r) {
    reduce<false, T, Width>(step, table, r);
    if constexpr (Term.outer == Outer::scale) {
      auto has_nan = hn::IsNaN(r[0]);
      WEFT_UNROLL for (int i = 1; i < Width; ++i) has_nan = hn::Or(has_nan, hn::IsNaN(r[i]));
      if (HWY_UNLIKELY(!hn::AllFalse(Tag<T>(), has_nan))) reduce<true, T, Width>(step, table, r);
    }
  }

  template <bool Masks, class T, int Width>
  static HWY_INLINE void reduce(const Step& step, Table table, Vec<T>* r) {
    const Stream* streams = step.a.as<Stream>(table);
    const T* at[places];
    WEFT_UNROLL for (int place = 0; place < places; ++place) at[place] =
        streams[place].first.template as<T>(table);
    WEFT_UNROLL for (int i = 0; i < Width; ++i) r[i] = neutral<Term.combine, T>();
    for (int count = step.count; count > 0; --count) {
      WEFT_UNROLL for (int i = 0; i < Width; ++i) {
        Vec<T> x[places];
        WEFT_UNROLL for (int place = 0; place < places; ++place) {
          x[place] = (Term.rows >> place & 1) != 0 ? hn::LoadU(Tag<T>(), at[place] + i * lanes<T>)
                                                   : splat(*at[place]);
        }
        r[i] = with_term<Term, Masks>(r[i], x);
      }
      WEFT_UNROLL for (int place = 0; place < places; ++place) at[place] +=
          (Term.fixed >> place & 1) != 0 ? 0 : streams[place].stride;
    }
  }
};

// Each version lengthens the build, so a block of middling width takes the widest.
template <ShortTerm Term>
Jump version_of(bool wide, int width) {
  return reinterpret_cast<Jump>(wide         ? &run_step<ReduceTerms<Term>, double, max_width>
                                : width <= 2 ? &run_step<ReduceTerms<Term>, float, 2>
                                             : &run_step<ReduceTerms<Term>, float, max_width>);
}

template <size_t... All>
Jump find_among(const ShortTerm& term, bool wide, int width, std::index_sequence<All...> /*all*/) {
  static constexpr auto terms = compiled_terms();
  Jump found = nullptr;
  ((found = terms[All].serves(term) ? version_of<terms[All]>(wide, width) : found), ...);
  return found;
}

Jump find_term_step(const ShortTerm& term, bool wide, int width) {
  return find_among(term, wide, width, std::make_index_sequence<compiled_terms().size()>());
}
#else
Jump find_term_step(const ShortTerm&, bool, int) { return nullptr; }
#endif

}  // namespace
}  // namespace weft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::cpu {

HWY_EXPORT(find_term_step);
Jump term_step(const ShortTerm& term, bool wide, int width) {
  return HWY_DYNAMIC_DISPATCH(find_term_step)(term, wide, width);
}

}  // namespace weft::cpu
#endif
