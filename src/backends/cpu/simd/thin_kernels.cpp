#include "backends/cpu/simd/thin_kernels.hpp"

#include "backends/cpu/simd/targets.hpp"
#include "core/type.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/thin_kernels.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/stored-inl.hpp"
#include "backends/cpu/simd/transpose-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace weft::cpu::HWY_NAMESPACE {
namespace {

// A sweep reads this many rows of b side by side. More would compete for the sets of the first cache.
constexpr int64_t chunk_depth = vector_registers / 2;
constexpr int sweep_vectors = vector_registers == 32 ? 4 : 2;
constexpr int dot_rows = vector_registers == 32 ? 6 : 3;

HWY_INLINE void fetch(const void* from, int64_t bytes) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): a pointer may not be moved out of its array
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<intptr_t>(from) + bytes));
}

// Adds a chunk of the depth to some columns of the sums. A single vector has `count` columns.
template <class S, int Rows, int Vectors, class T = typename S::Real>
HWY_INLINE void sweep_tile(const ThinBlock& block, int64_t first, int64_t column, int count, int64_t ahead) {
  using Element = typename S::Element;
  const int64_t a_row = block.a_row, pitch = block.b_pitch, sums_row = round_up(block.columns, lanes<T>);
  const T* a = static_cast<const T*>(block.a) + first;
  const Element* b = static_cast<const Element*>(block.b) + first * pitch + column;
  T* kept = static_cast<T*>(block.sums) + column;
  Vec<T> sums[Rows][Vectors];
  WEFT_UNROLL for (int i = 0; i < Rows; ++i) {
    WEFT_UNROLL for (int j = 0; j < Vectors; ++j) sums[i][j] = hn::Zero(Tag<T>());
  }
  for (int64_t depth = std::min(chunk_depth, block.depth - first); depth > 0; --depth, ++a, b += pitch) {
    Vec<T> row[Vectors];
    WEFT_UNROLL for (int j = 0; j < Vectors; ++j) {
      if (j * lanes<T> * sizeof(Element) % 64 == 0) fetch(b + j * lanes<T>, ahead);
      row[j] = Vectors > 1 || count == lanes<T> ? S::load(b + j * lanes<T>) : S::load(b, count);
    }
    WEFT_UNROLL for (int i = 0; i < Rows; ++i) {
      const Vec<T> factor = splat(a[i * a_row]);
      WEFT_UNROLL for (int j = 0; j < Vectors; ++j) sums[i][j] = hn::MulAdd(factor, row[j], sums[i][j]);
    }
  }
  WEFT_UNROLL for (int i = 0; i < Rows; ++i, kept += sums_row) {
    WEFT_UNROLL for (int j = 0; j < Vectors; ++j)
        hn::StoreU(sums[i][j] + hn::LoadU(Tag<T>(), kept + j * lanes<T>), Tag<T>(), kept + j * lanes<T>);
  }
}

template <class T>
HWY_INLINE void store_sums(const ThinBlock& block, Vec<T> sums, int64_t row, int64_t column, int most) {
  T* at = static_cast<T*>(block.c) + row * block.c_row + column;
  const auto count = static_cast<int>(std::min<int64_t>(most, block.columns - column));
  store_first<T>(block.accumulate ? sums + load_first(at, count) : sums, at, count);
}

template <class S, int Rows = ThinKernels::most_sweep_rows, class T = typename S::Real>
void sweep(const ThinBlock& given) {
  if constexpr (Rows > 1) {
    if (given.rows < Rows) return sweep<S, Rows - 1>(given);
  }
  const ThinBlock block = given;  // no store can change a copy
  constexpr int64_t size = sizeof(typename S::Element), width = sweep_vectors * lanes<T>;
  const int64_t sums_row = round_up(block.columns, lanes<T>);
  T* sums = static_cast<T*>(block.sums);
  std::fill_n(sums, Rows * sums_row, T{0});
  // The columns that are fetched ahead run on into the next chunk.
  const int64_t lead = std::min(block.columns, 256 / size);
  const auto ahead = [&](int64_t column) {
    return size * (column + lead < block.columns ? lead : lead - block.columns + chunk_depth * block.b_pitch);
  };
  for (int64_t first = 0; first < block.depth; first += chunk_depth) {
    int64_t column = 0;
    for (; column + width <= block.columns; column += width)
      sweep_tile<S, Rows, sweep_vectors>(block, first, column, 0, ahead(column));
    for (; column < block.columns; column += lanes<T>) {
      const auto count = static_cast<int>(std::min<int64_t>(lanes<T>, block.columns - column));
      sweep_tile<S, Rows, 1>(block, first, column, count, ahead(column));
    }
  }
  for (int64_t row = 0; row < Rows; ++row) {
    for (int64_t column = 0; column < block.columns; column += lanes<T>)
      store_sums<T>(block, hn::LoadU(Tag<T>(), sums + row * sums_row + column), row, column, lanes<T>);
  }
}

template <class S, int Rows = dot_rows, class T = typename S::Real>
void dot_tile(const ThinBlock& block, int64_t row, int64_t rows, int64_t column) {
  if constexpr (Rows > 1) {
    if (rows < Rows) return dot_tile<S, Rows - 1>(block, row, rows, column);
  }
  using Element = typename S::Element;
  constexpr int group = dot_group<T>;
  const int64_t a_row = block.a_row, depth = block.depth;
  const int64_t ahead = group * block.b_pitch * int64_t{sizeof(Element)};
  constexpr int64_t least_ahead = 4096;
  const T* a = static_cast<const T*>(block.a) + row * a_row;
  const Element* b[group];
  Vec<T> sums[Rows][group];
  WEFT_UNROLL for (int j = 0; j < group; ++j) {
    b[j] = static_cast<const Element*>(block.b) + std::min(column + j, block.columns - 1) * block.b_pitch;
    WEFT_UNROLL for (int i = 0; i < Rows; ++i) sums[i][j] = hn::Zero(Tag<T>());
  }
  const auto add_terms = [&](int64_t k, const auto& load) HWY_ATTR {
    Vec<T> factors[Rows];
    WEFT_UNROLL for (int i = 0; i < Rows; ++i) factors[i] = hn::LoadU(Tag<T>(), a + i * a_row + k);
    WEFT_UNROLL for (int j = 0; j < group; ++j) {
      fetch(b[j] + k, std::max(ahead, least_ahead));
      const Vec<T> terms = load(b[j] + k);
      WEFT_UNROLL for (int i = 0; i < Rows; ++i) sums[i][j] = hn::MulAdd(factors[i], terms, sums[i][j]);
    }
  };
  int64_t k = 0;
  for (; k + lanes<T> <= depth; k += lanes<T>)
    add_terms(k, [](const Element* at) HWY_ATTR { return S::load(at); });
  if (k < depth)
    add_terms(k, [&](const Element* at) HWY_ATTR { return S::load(at, static_cast<int>(depth - k)); });
  WEFT_UNROLL for (int i = 0; i < Rows; ++i)
      store_sums<T>(block, gather_totals<StepKind::add, T, group>(sums[i]), row + i, column, group);
}

template <class S>
void dots(const ThinBlock& block) {
  const int64_t height = ceil_div(block.rows, ceil_div(block.rows, dot_rows));
  for (int64_t column = 0; column < block.columns; column += dot_group<typename S::Real>) {
    for (int64_t row = 0; row < block.rows; row += height)
      dot_tile<S>(block, row, std::min(height, block.rows - row), column);
  }
}

ThinKernels find_kernels(DType dtype) {
  return with_stored(dtype, []<class S>(S) { return ThinKernels{sweep<S>, dots<S>}; });
}

}  // namespace
}  // namespace weft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::cpu {

HWY_EXPORT(find_kernels);
ThinKernels thin_kernels(DType dtype_of_b) { return HWY_DYNAMIC_DISPATCH(find_kernels)(dtype_of_b); }

}  // namespace weft::cpu
#endif
