// Steps that hold the whole loop of a reduction, down rows or along them.
#include <cmath>

#include "backends/cpu/simd/kernels.hpp"
#include "backends/cpu/simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/streaming_steps.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/transpose-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace weft::cpu::HWY_NAMESPACE {
namespace {

using StepKind::add, StepKind::max, StepKind::min;

template <StepKind Combine, bool Products, class V>
HWY_INLINE V with_term(V total, V a, V b) {
  return Products ? hn::MulAdd(a, b, total) : step_result<Combine>(total, a, a);
}

template <StepKind Combine, Factor Second, bool Short>
struct ReduceRows {
  template <class T, int Width>
  static HWY_INLINE Vec<T> part(const T* row, int vector, int count) {
    if (!Short || vector < Width / 2) return hn::LoadU(Tag<T>(), row + vector * lanes<T>);
    return load_first(row + vector * lanes<T>, elements_in<T, Width>(vector, count));
  }

  template <class T, int Width>
  static HWY_INLINE void apply(const Step& step, Table table, Vec<T>* r) {
    const T* a = step.a.as<T>(table);
    const T* b = step.b.as<T>(table);
    const int64_t a_stride = step.stride;
    const int64_t b_stride = step.c.offset();
    const int count = step.count;
    WEFT_UNROLL for (int i = 0; i < Width; ++i) r[i] = neutral<Combine, T>();
    for (int64_t rows = step.out.offset(); rows > 0; --rows, a += a_stride, b += b_stride) {
      WEFT_UNROLL for (int i = 0; i < Width; ++i) {
        const Vec<T> second = Second == Factor::row ? part<T, Width>(b, i, count) : splat(*b);
        r[i] = with_term < Combine, Second != Factor::none > (r[i], part<T, Width>(a, i, count), second);
      }
    }
  }
};

template <StepKind Combine, bool Products, class T, int Rows>
HWY_INLINE Vec<T> reduce_along_rows(const Step& step, const T* a, const T* b) {
  const Tag<T> d;
  const int64_t a_row = step.stride;
  const int64_t b_row = step.c.offset();
  const auto length = static_cast<unsigned>(step.c.entry());
  Vec<T> totals[Rows];
  WEFT_UNROLL for (int i = 0; i < Rows; ++i) totals[i] = neutral<Combine, T>();
  for (unsigned vectors = length / lanes<T>; vectors > 0; --vectors, a += lanes<T>, b += lanes<T>) {
    WEFT_UNROLL for (int i = 0; i < Rows; ++i) {
      totals[i] =
          with_term<Combine, Products>(totals[i], hn::LoadU(d, a + i * a_row), hn::LoadU(d, b + i * b_row));
    }
  }
  if (const int rest = static_cast<int>(length % lanes<T>); rest != 0) {
    WEFT_UNROLL for (int i = 0; i < Rows; ++i) {
      Vec<T> first = load_first(a + i * a_row, rest);
      if (Combine != add) first = hn::IfThenElse(hn::FirstN(d, rest), first, totals[i]);
      totals[i] = with_term<Combine, Products>(totals[i], first, load_first(b + i * b_row, rest));
    }
  }
  return gather_totals<Combine, T, Rows>(totals);
}

// A zero hides an infinity or a NaN in an `Op::scale`, so only a sum that came out as NaN can differ.
template <class T>
HWY_NOINLINE void rescale_nans(const Step& step, Table table) {
  T* out = step.out.as<T>(table);
  for (int row = 0; row < step.count; ++row) {
    if (!std::isnan(out[row])) continue;
    const T *a = step.a.as<T>(table) + row * step.stride, *b = step.b.as<T>(table) + row * step.c.offset();
    double total = 0;
    for (int k = 0; k < step.c.entry(); ++k) total += a[k] == 0 || b[k] == 0 ? 0 : a[k] * b[k];
    out[row] = static_cast<T>(total);
  }
}

// The last group has LastRows.
template <StepKind Combine, bool Products, class T, int LastRows>
HWY_INLINE void dots(const Step& step, Table table) {
  constexpr int group = dot_group<T>;
  const T* a = step.a.as<T>(table);
  const T* b = step.b.as<T>(table);
  T* out = step.out.as<T>(table);
  for (int count = step.count; count > group; count -= group) {
    store_first<T>(reduce_along_rows<Combine, Products, T, group>(step, a, b), out, group);
    a += group * step.stride;
    b += group * step.c.offset();
    out += group;
  }
  const Vec<T> totals = reduce_along_rows<Combine, Products, T, LastRows>(step, a, b);
  // A load can take a whole vector straight from its store.
  step.count <= group ? hn::StoreU(totals, Tag<T>(), out) : store_first<T>(totals, out, LastRows);
  if (Products && step.op == ir::Op::scale) rescale_nans<T>(step, table);
}

template <StepKind Combine, bool Products, class T, int LastRows = dot_group<T>>
Jump find_dots_of(int count) {
  if constexpr (LastRows > 1) {
    if ((count - LastRows) % dot_group<T> != 0)
      return find_dots_of<Combine, Products, T, LastRows - 1>(count);
  }
  return inline_step<dots<Combine, Products, T, LastRows>>();
}

template <class T>
Jump find_typed_dots(StepKind combine, bool products, int count) {
  if (products) return find_dots_of<add, true, T>(count);
  return with_constant<add, max, min>(
      combine, [&](auto known) { return find_dots_of<decltype(known)::value, false, T>(count); });
}

Jump find_dots(StepKind combine, bool products, bool wide, int count) {
  return (wide ? find_typed_dots<double> : find_typed_dots<float>)(combine, products, count);
}

template <class T, bool Short>
Jump find_typed_rows(StepKind combine, Factor second, int width) {
  if (second == Factor::row) return step_of_width<ReduceRows<add, Factor::row, Short>, T>(width);
  if (second == Factor::element) return step_of_width<ReduceRows<add, Factor::element, Short>, T>(width);
  return with_constant<add, max, min>(combine, [&](auto known) {
    return step_of_width<ReduceRows<decltype(known)::value, Factor::none, Short>, T>(width);
  });
}

Jump find_rows(StepKind combine, Factor second, bool wide, int width, bool is_short) {
  if (wide)
    return (is_short ? find_typed_rows<double, true> : find_typed_rows<double, false>)(combine, second,
                                                                                       width);
  return (is_short ? find_typed_rows<float, true> : find_typed_rows<float, false>)(combine, second, width);
}

}  // namespace
}  // namespace weft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::cpu {

HWY_EXPORT(find_rows);
Jump rows_step(StepKind combine, Factor second, bool wide, int width, bool is_short) {
  return HWY_DYNAMIC_DISPATCH(find_rows)(combine, second, wide, width, is_short);
}

HWY_EXPORT(find_dots);
Jump dots_step(StepKind combine, bool products, bool wide, int count) {
  return HWY_DYNAMIC_DISPATCH(find_dots)(combine, products, wide, count);
}

}  // namespace weft::cpu
#endif
