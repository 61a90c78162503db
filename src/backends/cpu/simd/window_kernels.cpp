#include "backends/cpu/simd/window_kernels.hpp"

#include "backends/cpu/simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/window_kernels.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/stored-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace weft::cpu::HWY_NAMESPACE {
namespace {

constexpr int widest_tile = vector_registers == 32 ? 4 : 2;

template <class T, bool Dots, int Rows, int Columns>
HWY_NOINLINE void window_tile(const Windowed& work, size_t row, size_t column) {
  const Tag<T> d;
  const T* a[Rows];
  const T* b[Columns];
  Vec<T> sums[Rows][Columns];
  WEFT_UNROLL for (int j = 0; j < Columns; ++j) b[j] =
      static_cast<const T*>(work.b) + work.columns[column + j];
  WEFT_UNROLL for (int i = 0; i < Rows; ++i) {
    a[i] = static_cast<const T*>(work.a) + work.rows[row + i];
    WEFT_UNROLL for (int j = 0; j < Columns; ++j) sums[i][j] = hn::Zero(d);
  }
  // Hidden from the compiler, which would otherwise add each pointer up again at every term.
  WEFT_UNROLL for (int i = 0; i < Rows; ++i) asm("" : "+r"(a[i]));
  WEFT_UNROLL for (int j = 0; j < Columns; ++j) asm("" : "+r"(b[j]));
  const Windowed::Term* term = work.terms.data();
  const Windowed::Term* const end = term + work.terms.size();
  do {
    Vec<T> vectors[Columns];
    WEFT_UNROLL for (int j = 0; j < Columns; ++j) vectors[j] = hn::LoadU(d, b[j] + term->b);
    WEFT_UNROLL for (int i = 0; i < Rows; ++i) {
      const Vec<T> factor = Dots ? hn::LoadU(d, a[i] + term->a) : splat(a[i][term->a]);
      WEFT_UNROLL for (int j = 0; j < Columns; ++j) sums[i][j] = hn::MulAdd(factor, vectors[j], sums[i][j]);
    }
  } while (++term != end);

  const int64_t c_row = work.c_row;
  const bool accumulate = work.accumulate;
  WEFT_UNROLL for (int j = 0; j < Columns; ++j) {
    T* c = static_cast<T*>(work.c) + row * c_row + (Dots ? column + j : work.columns[column + j]);
    WEFT_UNROLL for (int i = 0; i < Rows; ++i, c += c_row) {
      if constexpr (Dots) {
        *c = (accumulate ? *c : 0) + hn::GetLane(hn::SumOfLanes(d, sums[i][j]));
      } else {
        hn::StoreU(accumulate ? sums[i][j] + hn::LoadU(d, c) : sums[i][j], d, c);
      }
    }
  }
}

template <class T, bool Dots, int Columns = widest_tile>
void window_tiles(const Windowed& work, size_t column) {
  const size_t rows = work.rows.size();
  // Two panels of three vectors are quicker than four and two.
  const auto fits = [&](size_t left) {
    return left >= Columns && (Columns != 4 || (left != 5 && left != 6));
  };
  for (; fits(work.columns.size() - column); column += Columns) {
    size_t row = 0;
    // Six sums are too few to hide the latency of a multiplication.
    if constexpr (Columns == 1 && !Dots) {
      for (; row + 10 <= rows && row + 12 != rows; row += 10) window_tile<T, Dots, 10, 1>(work, row, column);
    }
    for (; row + 6 <= rows && row + 8 != rows; row += 6) window_tile<T, Dots, 6, Columns>(work, row, column);
    for (; row + 4 <= rows; row += 4) window_tile<T, Dots, 4, Columns>(work, row, column);
    for (; row + 3 <= rows; row += 3) window_tile<T, Dots, 3, Columns>(work, row, column);
    for (; row < rows; ++row) window_tile<T, Dots, 1, Columns>(work, row, column);
  }
  if constexpr (Columns > 1) window_tiles<T, Dots, Columns - 1>(work, column);
}

template <class T, bool Dots>
void all_window_tiles(const Windowed& work) {
  // The one row of a depthwise convolution needs many columns, so that its sums do not wait for each other.
  constexpr int wide = Dots ? 9 : 8;
  size_t column = 0;
  for (; work.rows.size() <= 2 && column + wide <= work.columns.size(); column += wide) {
    for (size_t row = 0; row < work.rows.size(); ++row) window_tile<T, Dots, 1, wide>(work, row, column);
  }
  for (; work.rows.size() == 1 && column + 4 <= work.columns.size(); column += 4)
    window_tile<T, Dots, 1, 4>(work, 0, column);
  window_tiles<T, Dots>(work, column);
}

template <class S, class T = typename S::Real>
void gather_runs(const void* array, void* buffer, const Runs& runs, int64_t zeros) {
  const Tag<T> d;
  const int64_t step = runs.step;
  for (int64_t channel = 0; channel < runs.channels; ++channel) {
    const auto* source = static_cast<const typename S::Element*>(array) + channel * runs.array_channel;
    T* target = static_cast<T*>(buffer) + channel * runs.buffer_channel;
    if (zeros > 0) std::memset(target, 0, zeros * sizeof(T));
    for (const Runs::Run run : runs.runs) {
      const auto* from = source + run.array;
      T* to = target + run.buffer;
      int64_t i = 0;
#if HWY_TARGET < HWY_EMU128
      // A stride of 2 is the usual one. The last vector is taken from pairs that end at its elements.
      if (const int64_t last = run.count - lanes<T>; step == 2 && last > 0) {
        for (; i < last; i += lanes<T>)
          hn::StoreU(hn::ConcatEven(d, S::load(from + 2 * i + lanes<T>), S::load(from + 2 * i)), d, to + i);
        from += 2 * last - 1;
        hn::StoreU(hn::ConcatOdd(d, S::load(from + lanes<T>), S::load(from)), d, to + last);
        continue;
      }
#endif
      for (; step != 1 && i < run.count; ++i) to[i] = S::widen(from[i * step]);
      for (; i + lanes<T> <= run.count; i += lanes<T>) hn::StoreU(S::load(from + i), d, to + i);
      if (i < run.count) hn::StoreU(S::load(from + i, static_cast<int>(run.count - i)), d, to + i);
    }
  }
}

template <class S, class T = typename S::Real>
void scatter_runs(const void* buffer, void* array, const Runs& runs) {
  const Tag<T> d;
  const int64_t step = runs.step;
  for (int64_t channel = 0; channel < runs.channels; ++channel) {
    const T* source = static_cast<const T*>(buffer) + channel * runs.buffer_channel;
    auto* target = static_cast<typename S::Element*>(array) + channel * runs.array_channel;
    for (const Runs::Run run : runs.runs) {
      const T* from = source + run.buffer;
      auto* to = target + run.array;
      int64_t i = 0;
      for (; step != 1 && i < run.count; ++i) to[i * step] = S::round(from[i]);
      for (; i + lanes<T> <= run.count; i += lanes<T>) S::store(hn::LoadU(d, from + i), to + i);
      if (i == run.count) continue;
      if (const int64_t last = run.count - lanes<T>; last > 0) {
        S::store(hn::LoadU(d, from + last), to + last);
      } else {
        S::store(load_first(from, static_cast<int>(run.count)), to, static_cast<int>(run.count));
      }
    }
  }
}

template <class S, class T = typename S::Real>
void add_up(const void* parts, int64_t count, int64_t stride, int64_t length, void* array) {
  for (int64_t i = 0; i < length; i += lanes<T>) {
    const auto width = static_cast<int>(std::min<int64_t>(lanes<T>, length - i));
    Vec<T> sum = hn::Zero(Tag<T>());
    for (int64_t k = 0; k < count; ++k)
      sum += load_first(static_cast<const T*>(parts) + k * stride + i, width);
    S::store(sum, static_cast<typename S::Element*>(array) + i, width);
  }
}

WindowKernels find_window_kernels(DType stored) {
  return with_stored(stored, []<class S>(S) {
    using T = typename S::Real;
    return WindowKernels{
        lanes<T>, all_window_tiles<T, false>, all_window_tiles<T, true>, gather_runs<S>, scatter_runs<S>,
        add_up<S>};
  });
}

}  // namespace
}  // namespace weft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::cpu {

HWY_EXPORT(find_window_kernels);
WindowKernels window_kernels(DType stored) { return HWY_DYNAMIC_DISPATCH(find_window_kernels)(stored); }

}  // namespace weft::cpu
#endif
