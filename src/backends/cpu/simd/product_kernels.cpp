#include "backends/cpu/simd/product_kernels.hpp"

#include "backends/cpu/simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/product_kernels.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/stored-inl.hpp"
#include "backends/cpu/simd/transpose-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace weft::cpu::HWY_NAMESPACE {
namespace {

// Six rows of sums, a row of b and an element of a fill the registers.
constexpr int most_vectors = vector_registers == 32 ? 4 : 2;
constexpr int tile_rows = 6;

template <class T, int Rows, int Vectors, bool Prefetches>
HWY_INLINE void multiply_tile(const Panel& panel, int64_t first_row) {
  const Tag<T> d;
  const int64_t a_row = panel.a_row;
  const int64_t a_depth = panel.a_depth;
  const int64_t b_depth = panel.b_depth;
  const T* a = static_cast<const T*>(panel.a) + first_row * a_row;
  const T* b = static_cast<const T*>(panel.b);
  Vec<T> sums[Rows][Vectors];
  WEFT_UNROLL for (int i = 0; i < Rows; ++i) {
    WEFT_UNROLL for (int j = 0; j < Vectors; ++j) sums[i][j] = hn::Zero(d);
  }
  const intptr_t* lines = panel.lines;
  const intptr_t lines_offset = panel.lines_offset + first_row * panel.lines_row;
#pragma GCC unroll 2
  for (int64_t depth = panel.depth; depth > 0; --depth) {
    if constexpr (Prefetches)
      // NOLINTNEXTLINE(performance-no-int-to-ptr): a pointer may not be moved out of its array
      __builtin_prefetch(reinterpret_cast<const void*>(*lines++ + lines_offset), 0, 2);
    Vec<T> row[Vectors];
    WEFT_UNROLL for (int j = 0; j < Vectors; ++j) row[j] = hn::LoadU(d, b + j * lanes<T>);
    WEFT_UNROLL for (int i = 0; i < Rows; ++i) {
      const Vec<T> factor = splat(a[i * a_row]);
      WEFT_UNROLL for (int j = 0; j < Vectors; ++j) sums[i][j] = hn::MulAdd(factor, row[j], sums[i][j]);
    }
    a += a_depth;
    b += b_depth;
  }

  const int64_t c_row = panel.c_row;
  T* c = static_cast<T*>(panel.c) + first_row * c_row;
  const int last = static_cast<int>(panel.columns) - (Vectors - 1) * lanes<T>;
  const bool accumulate = panel.accumulate;
  WEFT_UNROLL for (int i = 0; i < Rows; ++i, c += c_row) {
    WEFT_UNROLL for (int j = 0; j < Vectors; ++j) {
      T* at = c + j * lanes<T>;
      if (j < Vectors - 1 || last == lanes<T>) {
        hn::StoreU(accumulate ? sums[i][j] + hn::LoadU(d, at) : sums[i][j], d, at);
      } else {
        store_first<T>(accumulate ? sums[i][j] + load_first(at, last) : sums[i][j], at, last);
      }
    }
  }
}

template <class T, int Rows, int Vectors, bool Prefetches = false>
HWY_NOINLINE int64_t multiply_tiles(const Panel& panel, int64_t row, int64_t end) {
  for (; row + Rows <= end; row += Rows) multiply_tile<T, Rows, Vectors, Prefetches>(panel, row);
  return row;
}

template <class T, int Vectors>
void multiply_rows(const Panel& panel) {
  const int64_t rows = panel.rows;
  int64_t row = 0;
  if constexpr (Vectors == 1) {
    row = multiply_tiles<T, 8, 1>(panel, row, rows);  // fewer sums would wait for each other
  } else {
    // Two middling tiles are quicker than a whole one and a few rows.
    const int64_t end = rows % tile_rows != 0 && rows % tile_rows < 4 ? rows - tile_rows : rows;
    row = panel.lines != nullptr ? multiply_tiles<T, tile_rows, Vectors, true>(panel, row, end)
                                 : multiply_tiles<T, tile_rows, Vectors>(panel, row, end);
  }
  if (rows - row == 5 || rows - row == 9) row = multiply_tiles<T, 5, Vectors>(panel, row, rows);
  row = multiply_tiles<T, 4, Vectors>(panel, row, rows);
  row = multiply_tiles<T, 3, Vectors>(panel, row, rows);
  row = multiply_tiles<T, 2, Vectors>(panel, row, rows);
  multiply_tiles<T, 1, Vectors>(panel, row, rows);
}

template <class T, int Vectors = most_vectors>
void multiply(const Panel& panel) {
  if constexpr (Vectors > 1) {
    if (panel.columns <= (Vectors - 1) * lanes<T>) return multiply<T, Vectors - 1>(panel);
  }
  multiply_rows<T, Vectors>(panel);
}

template <class S, bool Whole, class T = typename S::Real>
HWY_INLINE void pack_square(const typename S::Element* from, int64_t from_column, int depth, int columns,
                            T* to, int64_t to_depth) {
  const Tag<T> d;
  Vec<T> rows[lanes<T>];
  WEFT_UNROLL for (int j = 0; j < lanes<T>; ++j, from += from_column) {
    rows[j] = Whole ? S::load(from) : j < columns ? S::load(from, depth) : hn::Zero(d);
  }
  transpose<T>(rows);
  WEFT_UNROLL for (int k = 0; k < lanes<T>; ++k, to += to_depth) {
    if (Whole || k < depth) hn::StoreU(rows[k], d, to);
  }
}

template <class S, class T = typename S::Real>
void pack_transposed(const typename S::Element* from, int64_t from_column, int64_t depth, int64_t columns,
                     T* to, int64_t to_depth) {
  for (int64_t j = 0; j < columns; j += lanes<T>) {
    for (int64_t k = 0; k < depth; k += lanes<T>) {
      const int height = static_cast<int>(std::min<int64_t>(lanes<T>, depth - k));
      const int width = static_cast<int>(std::min<int64_t>(lanes<T>, columns - j));
      const auto square =
          height == lanes<T> && width == lanes<T> ? pack_square<S, true> : pack_square<S, false>;
      square(from + j * from_column + k, from_column, height, width, to + k * to_depth + j, to_depth);
    }
  }
}

template <class S, class T = typename S::Real>
void pack(const void* source, int64_t from_depth, int64_t from_column, int64_t depth, int64_t columns,
          void* destination, int64_t to_depth) {
  const Tag<T> d;
  const auto* from = static_cast<const typename S::Element*>(source);
  T* to = static_cast<T*>(destination);
  if (from_column != 1 && from_depth == 1)
    return pack_transposed<S>(from, from_column, depth, columns, to, to_depth);
  if (from_column == 1 && columns == most_vectors * lanes<T>) {
    for (int64_t k = 0; k < depth; ++k, from += from_depth, to += to_depth) {
      WEFT_UNROLL for (int j = 0; j < most_vectors; ++j)
          hn::StoreU(S::load(from + j * lanes<T>), d, to + j * lanes<T>);
    }
    return;
  }
  const int64_t whole = columns / lanes<T> * lanes<T>;
  const int rest = static_cast<int>(columns - whole);
  for (int64_t k = 0; k < depth; ++k, from += from_depth, to += to_depth) {
    if (from_column == 1) {
      for (int64_t j = 0; j < whole; j += lanes<T>) hn::StoreU(S::load(from + j), d, to + j);
      if (rest != 0) hn::StoreU(S::load(from + whole, rest), d, to + whole);
    } else {
      if (rest != 0) hn::StoreU(hn::Zero(d), d, to + whole);
      for (int64_t j = 0; j < columns; ++j) to[j] = S::widen(from[j * from_column]);
    }
  }
}

ProductKernels find_kernels(DType dtype) {
  return with_stored(dtype, []<class S>(S) {
    using T = typename S::Real;
    return ProductKernels{most_vectors * lanes<T>, tile_rows, multiply<T>, pack<S>};
  });
}

}  // namespace
}  // namespace weft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::cpu {

HWY_EXPORT(find_kernels);
ProductKernels product_kernels(DType dtype) { return HWY_DYNAMIC_DISPATCH(find_kernels)(dtype); }

}  // namespace weft::cpu
#endif
