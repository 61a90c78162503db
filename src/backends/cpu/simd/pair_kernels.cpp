#include "backends/cpu/simd/interleave.hpp"

#include "backends/cpu/simd/pair_kernels.hpp"

#include <array>
#include <limits>
#include <type_traits>
#include <utility>

#include "backends/cpu/simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/pair_kernels.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace weft::cpu::HWY_NAMESPACE {
namespace {

using enum PairTerm;

// The results and an operand of their shape take half of the registers.
constexpr int tile_rows = vector_registers / 8;
constexpr int tile_vectors = 2;

constexpr bool is_extreme(PairTerm term) { return term == max || term == min || term == max_abs; }

// Comparisons that take one instruction on x86, which Highway would make from several.
template <class V>
HWY_INLINE auto is_not_below(V a, V b) {
  return hn::Not(a < b);
}
template <class V>
HWY_INLINE auto has_sign(V a) {
  return hn::Abs(a) > math::number<V>(0);
}
template <class V>
HWY_INLINE auto neither_is_zero(V a, V b) {
  return hn::Not(hn::Or(a == math::number<V>(0), b == math::number<V>(0)));
}
#if HWY_TARGET == HWY_AVX3
HWY_INLINE hn::Mask512<float> is_not_below(Vec<float> a, Vec<float> b) {
  return {_mm512_cmp_ps_mask(a.raw, b.raw, _CMP_NLT_UQ)};
}
HWY_INLINE hn::Mask512<float> has_sign(Vec<float> a) {
  return {_mm512_cmp_ps_mask(a.raw, _mm512_setzero_ps(), _CMP_NEQ_OQ)};
}
HWY_INLINE hn::Mask512<float> neither_is_zero(Vec<float> a, Vec<float> b) {
  const __m512 zero = _mm512_setzero_ps();
  return {_mm512_mask_cmp_ps_mask(_mm512_cmp_ps_mask(a.raw, zero, _CMP_NEQ_UQ), b.raw, zero, _CMP_NEQ_UQ)};
}
#elif HWY_TARGET == HWY_AVX2
HWY_INLINE hn::Mask256<float> is_not_below(Vec<float> a, Vec<float> b) {
  return {_mm256_cmp_ps(a.raw, b.raw, _CMP_NLT_UQ)};
}
HWY_INLINE hn::Mask256<float> has_sign(Vec<float> a) {
  return {_mm256_cmp_ps(a.raw, _mm256_setzero_ps(), _CMP_NEQ_OQ)};
}
#endif

// Without mask registers, a blend costs more than clearing the term.
template <class M, class V>
HWY_INLINE V add_where(M mask, V total, V term) {
  if constexpr (HWY_TARGET == HWY_AVX3) return hn::IfThenElse(mask, total + term, total);
  return total + hn::IfThenElseZero(mask, term);
}

// Twice the sign of a number that is neither NaN nor -0. As integers too, 2.0F and -2.0F are opposites.
template <class T>
constexpr bool has_doubled_sign = HWY_TARGET == HWY_AVX2 && std::is_same_v<T, float>;
template <class V>
HWY_INLINE V doubled_sign(V a) {
#if HWY_TARGET == HWY_AVX2
  const __m256i two = _mm256_castps_si256(splat(2.0F).raw);
  a.raw = _mm256_castsi256_ps(_mm256_sign_epi32(two, _mm256_castps_si256(a.raw)));
#endif
  return a;
}

// total + scale(g, factor)
template <class V>
HWY_INLINE V add_scaled(V total, V g, V factor) {
  return hn::IfThenElse(neither_is_zero(g, factor), hn::MulAdd(g, factor, total), total);
}

template <PairTerm Term, class V>
HWY_INLINE V combine(V total, V part) {
  if constexpr (!is_extreme(Term)) return total + part;
  const auto is_number = hn::Eq(part, part);
  return hn::IfThenElse(is_number, Term == min ? at_most(total, part) : at_least(total, part), part);
}

template <PairTerm Term, class V>
HWY_INLINE V advance(V total, V t, V y, V g) {
  if constexpr (Term == max || Term == min) return combine<Term>(total, t);
  if constexpr (Term == sum_abs || Term == max_abs) return combine<Term>(total, hn::Abs(t));
  if constexpr (Term == sum_square) return hn::MulAdd(t, t, total);
  if constexpr (Term == sum_exp) return total + math::exp(t - y);
  if constexpr (Term == count_not_below || Term == if_not_below)
    return add_where(is_not_below(t, y), total, g);
  if constexpr (Term == count_not_above || Term == if_not_above)
    return add_where(is_not_below(y, t), total, g);
  if constexpr (Term == by_double) return add_scaled(total, g, t);
  if constexpr (Term == by_exp)
    return hn::IfThenElse(g == math::number<V>(0), total, hn::MulAdd(g, math::exp(t - y), total));
  if constexpr (Term == by_sign) {
    return add_where(has_sign(t), total, hn::Xor(g, hn::And(t, hn::SignBit(hn::DFromV<V>()))));
  }
}

// Term only says how to combine, so that the kernels share a few copies.
template <PairTerm Term, class T>
HWY_NOINLINE void store_tile(const PairBlock& block, int64_t row, int64_t column, const Vec<T>* totals) {
  const Tag<T> d;
  T* first = static_cast<T*>(block.results) + row * block.results_row + column;
  for (int64_t i = 0; i < std::min<int64_t>(tile_rows, block.rows - row); ++i) {
    for (int64_t j = 0; j < tile_vectors; ++j) {
      T* at = first + i * block.results_row + j * lanes<T>;
      const Vec<T> total = totals[i * tile_vectors + j];
      const int64_t left = block.columns - column - j * lanes<T>;
      if (left >= lanes<T>) {
        hn::StoreU(block.accumulate ? combine<Term>(hn::LoadU(d, at), total) : total, d, at);
      } else if (const auto count = static_cast<int>(left); count > 0) {
        store_first<T>(block.accumulate ? combine<Term>(load_first(at, count), total) : total, at, count);
      }
    }
  }
}

template <Plane Along, class T>
HWY_INLINE const T* tile_start(const void* operand, int64_t row, int64_t column) {
  const T* first = static_cast<const T*>(operand);
  if constexpr (Along == Plane::kj) return first + column * PairBlock::most_depth;
  if constexpr (Along == Plane::ik) return first + row * PairBlock::most_depth;
  return first + row * PairBlock::most_columns + column;
}

template <Plane Along, class T>
HWY_INLINE Vec<T> load(const T* tile, int64_t i, int64_t vector, int64_t k) {
  if constexpr (Along == Plane::ik) return splat(tile[i * PairBlock::most_depth + k]);
  const int64_t row = Along == Plane::kj ? k * tile_vectors * lanes<T> : i * PairBlock::most_columns;
  return hn::LoadU(Tag<T>(), tile + row + vector * lanes<T>);
}

template <PairTerm Term, bool Turned, class T, bool Doubles>
HWY_INLINE void reduce_tile(const PairBlock& block, int64_t row, int64_t column) {
  constexpr std::array<Plane, 4> planes = planes_of(Term, Turned);
  const T* u = tile_start<planes[0], T>(block.operands[0], row, column);
  const T* v = tile_start<planes[1], T>(block.operands[1], row, column);
  const T* y = tile_start<planes[2], T>(block.operands[2], row, column);
  const T* g = tile_start<planes[3], T>(block.operands[3], row, column);
  const Vec<T> one = splat<T>(1);
  const Vec<T> start = math::number<Vec<T>>(!is_extreme(Term) ? 0 : (Term == min ? 1 : -1) * math::infinity);
  Vec<T> totals[tile_rows * tile_vectors];
  WEFT_UNROLL for (Vec<T>& total : totals) total = start;
  for (int64_t k = 0; k < block.depth; ++k) {
    WEFT_UNROLL for (int i = 0; i < tile_rows; ++i) {
      WEFT_UNROLL for (int j = 0; j < tile_vectors; ++j) {
        // The same bits as a sum, from the multipliers, which would otherwise be idle.
        const Vec<T> t = hn::MulAdd(load<planes[0]>(u, i, j, k), one, load<planes[1]>(v, i, j, k));
        Vec<T>& total = totals[i * tile_vectors + j];
        const Vec<T> weight = is_gradient(Term) ? load<planes[3]>(g, i, j, k) : one;
        if constexpr (Doubles) {
          total = hn::MulAdd(doubled_sign(t), weight, total);
        } else {
          total = advance<Term>(total, t, load<planes[2]>(y, i, j, k), weight);
        }
      }
    }
  }
  // A copy, so that the totals can stay in registers.
  Vec<T> finished[tile_rows * tile_vectors];
  WEFT_UNROLL for (int i = 0; i < tile_rows * tile_vectors; ++i) {
    finished[i] = totals[i] * splat<T>(Doubles ? 0.5 : (Term == by_double ? 2 : 1));
  }
  store_tile<is_extreme(Term) ? Term : sum_abs, T>(block, row, column, finished);
}

struct Oddities {
  bool huge, minus_zero;  // NaN counts as huge, and what may be flushed to -0 as -0
};

template <Plane Along, class T>
Oddities find_oddities(const PairBlock& block, const void* operand) {
  const Tag<T> d;
  const int64_t rows = Along == Plane::kj ? block.depth : block.rows;
  const int64_t columns = Along == Plane::ik ? block.depth : block.columns;
  constexpr int64_t width = tile_vectors * lanes<T>;
  constexpr int64_t pitch =
      Along == Plane::kj ? width : (Along == Plane::ik ? PairBlock::most_depth : PairBlock::most_columns);
  Vec<T> huge = hn::Zero(d), signs = hn::Zero(d);
  for (int64_t j = 0; j < columns; j += lanes<T>) {
    const T* at = static_cast<const T*>(operand) +
                  (Along == Plane::kj ? j / width * width * PairBlock::most_depth + j % width : j);
    for (int64_t i = 0; i < rows; ++i, at += pitch) {
      const Vec<T> x = hn::LoadU(d, at), size = hn::Abs(x);
      huge = hn::Or(huge, hn::VecFromMask(d, is_not_below(size, splat<T>(1e30))));
      signs = hn::Or(signs, hn::IfThenElseZero(size < splat(std::numeric_limits<T>::min()), x));
    }
  }
  const auto has_sign_bit = [&](Vec<T> bits) {
    return !hn::AllFalse(d, hn::CopySign(splat<T>(1), bits) < hn::Zero(d));
  };
  return {has_sign_bit(huge), has_sign_bit(signs)};
}

template <bool Turned, class T>
bool suits_doubled_sign(const PairBlock& block) {
  constexpr std::array<Plane, 4> planes = planes_of(by_sign, Turned);
  const Oddities u = find_oddities<planes[0], T>(block, block.operands[0]);
  const Oddities v = find_oddities<planes[1], T>(block, block.operands[1]);
  return !u.huge && !v.huge && !(u.minus_zero && v.minus_zero) &&
         !find_oddities<planes[3], T>(block, block.operands[3]).huge;
}

template <PairTerm Term, bool Turned, class T, bool Doubles = false>
void reduce(const PairBlock& block) {
  if constexpr (Term == by_sign && has_doubled_sign<T> && !Doubles) {
    if (suits_doubled_sign<Turned, T>(block)) return reduce<Term, Turned, T, true>(block);
  }
  for (int64_t row = 0; row < block.rows; row += tile_rows) {
    for (int64_t column = 0; column < block.columns; column += tile_vectors * lanes<T>) {
      reduce_tile<Term, Turned, T, Doubles>(block, row, column);
    }
  }
}

template <class T>
void negate(void* first, int64_t row_stride, int64_t rows, int64_t columns) {
  const Tag<T> d;
  for (T* row = static_cast<T*>(first); rows > 0; --rows, row += row_stride) {
    for (int64_t j = 0; j < columns; j += lanes<T>) hn::StoreU(hn::Neg(hn::LoadU(d, row + j)), d, row + j);
  }
}

template <class T, size_t... Terms>
PairKernels kernels_of(PairTerm term, bool turned, std::index_sequence<Terms...> /*all*/) {
  constexpr std::array straight{&reduce<PairTerm{Terms}, false, T>...};
  constexpr std::array others{&reduce<PairTerm{Terms}, is_gradient(PairTerm{Terms}), T>...};
  return {tile_rows, tile_vectors * lanes<T>, (turned ? others : straight)[static_cast<size_t>(term)],
          negate<T>};
}

PairKernels find_pair_kernels(PairTerm term, bool turned, DType dtype) {
  const std::make_index_sequence<static_cast<size_t>(if_not_above) + 1> all;
  return dtype == float64 ? kernels_of<double>(term, turned, all) : kernels_of<float>(term, turned, all);
}

}  // namespace
}  // namespace weft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::cpu {

HWY_EXPORT(find_pair_kernels);
PairKernels pair_kernels(PairTerm term, bool turned, DType dtype) {
  return HWY_DYNAMIC_DISPATCH(find_pair_kernels)(term, turned, dtype);
}

}  // namespace weft::cpu
#endif
