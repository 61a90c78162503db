#include "backends/cpu/simd/interleave.hpp"

#include "backends/cpu/simd/softmax_kernels.hpp"

#include "backends/cpu/simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/softmax_kernels.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/math-inl.hpp"

#define WEFT_INLINED __attribute__((always_inline))

HWY_BEFORE_NAMESPACE();
namespace weft::cpu::HWY_NAMESPACE {
namespace {

#if HWY_TARGET < HWY_EMU128
using V = Vec<float>;
constexpr Tag<float> d;
constexpr int n = lanes<float>;
constexpr float infinity = std::numeric_limits<float>::infinity();
// Longer sums are added in runs of this many terms, to keep them accurate.
constexpr int64_t plain_terms = 128;

// A NaN may get lost in a maximum, but it comes back in the sum.
struct Greatest {
  static constexpr float neutral = -infinity;
  static HWY_INLINE V of(V a, V b) { return hn::Max(a, b); }
};
struct Total {
  static constexpr float neutral = 0;
  static HWY_INLINE V of(V a, V b) { return a + b; }
};

// One vector of the block. With `Across`, its lanes belong to different rows.
template <bool Across, bool Whole>
struct Spot {
  int64_t at, row, ahead;
  int count = n;
  int64_t number = 0;  // among the vectors of a block of short rows

  HWY_INLINE V load(const float* array) const {
    return Whole ? hn::LoadU(d, array + at) : load_first(array + at, count);
  }
  HWY_INLINE void store(V value, float* array) const {
    Whole ? hn::StoreU(value, d, array + at) : store_first<float>(value, array + at, count);
  }
  HWY_INLINE V of_row(const float* values) const {
    return Across ? hn::LoadU(d, values + row) : splat(values[row]);
  }
  HWY_INLINE void fetch(const float* array, bool next = true) const {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): a pointer may not be moved out of its array
    __builtin_prefetch(
        reinterpret_cast<const void*>(reinterpret_cast<intptr_t>(array + at) + (next ? 4 * ahead : 0)));
  }
};

// Rows of fewer whole vectors than this are unrolled, since their loops would cost as much as their work.
constexpr int many = 5;

// At most a vector's worth of contiguous rows. Their lanes are combined together, at a few instructions each.
template <int Vectors>  // whole ones in a row, or `many`
struct Along {
  static constexpr int64_t most_rows = n, short_vectors = Vectors < many ? n * (Vectors + 1) : 0;
  int64_t rows, width;

  template <bool Whole>
  HWY_INLINE Spot<false, Whole> short_spot(int64_t row, int vector) const {
    return {row * width + vector * n, row, rows * width, Whole ? n : static_cast<int>(width) - Vectors * n,
            row * (Vectors + 1) + vector};
  }

  template <class Combine, class Term>
  HWY_INLINE V fold_row(int64_t row, const Term& term) const {
    const V neutral = splat(Combine::neutral);
    V total = neutral;
    if constexpr (Vectors < many) {
      WEFT_UNROLL for (int i = 0; i < Vectors; ++i) {
        const V value = term(short_spot<true>(row, i));
        total = i == 0 ? value : Combine::of(total, value);
      }
      const auto last = short_spot<false>(row, Vectors);
      if (Vectors > 0 && last.count == 0) return total;
      const V rest = hn::IfThenElse(hn::FirstN(d, last.count), term(last), neutral);
      return Vectors == 0 ? rest : Combine::of(total, rest);
    }
    const int64_t ahead = std::min<int64_t>(rows * width, 2048), end = (row + 1) * width;
    int64_t at = row * width;
    while (at + 2 * n <= end) {
      V even = neutral, odd = neutral;
      for (const int64_t stop = std::min(end, at + plain_terms * n); at + 2 * n <= stop; at += 2 * n) {
        even = Combine::of(even, term(Spot<false, true>{at, row, ahead}));
        odd = Combine::of(odd, term(Spot<false, true>{at + n, row, ahead}));
      }
      total = Combine::of(total, Combine::of(even, odd));
    }
    for (; at < end; at += n) {
      const auto count = static_cast<int>(std::min<int64_t>(n, end - at));
      total = Combine::of(total, hn::IfThenElse(hn::FirstN(d, count),
                                                term(Spot<false, false>{at, row, ahead, count}), neutral));
    }
    return total;
  }

  template <class Combine, class Term>
  HWY_INLINE void fold(float* results, const Term& term) const {
    V parts[n];
    for (int row = 0; row < n; ++row) parts[row] = row < rows ? fold_row<Combine>(row, term) : splat(1.0F);
    WEFT_UNROLL for (int left = n / 2; left > 0; left /= 2) {
      WEFT_UNROLL for (int i = 0; i < left; ++i) {
        parts[i] = Combine::of(hn::ConcatEven(d, parts[2 * i + 1], parts[2 * i]),
                               hn::ConcatOdd(d, parts[2 * i + 1], parts[2 * i]));
      }
    }
    hn::StoreU(parts[0], d, results);
  }

  template <class Visit>
  HWY_INLINE void each(const Visit& visit) const {
    const int64_t ahead = std::min<int64_t>(rows * width, 2048);
    for (int64_t row = 0; row < rows; ++row) {
      if constexpr (Vectors < many) {
        WEFT_UNROLL for (int i = 0; i < Vectors; ++i) visit(short_spot<true>(row, i));
        if (Vectors == 0 || width > Vectors * n) visit(short_spot<false>(row, Vectors));
      } else {
        const int64_t end = (row + 1) * width;
        int64_t at = row * width;
        for (; at + n <= end; at += n) visit(Spot<false, true>{at, row, ahead});
        if (at < end) visit(Spot<false, false>{at, row, ahead, static_cast<int>(end - at)});
      }
    }
  }
};

// Rows that lie side by side, on the lanes.
struct Across {
  static constexpr int64_t most_rows = SoftmaxBlock::most_columns, short_vectors = 0;
  int64_t rows, width, step;

  template <class Visit>
  HWY_INLINE void each_between(int64_t first, int64_t last, const Visit& visit) const {
    const int64_t ahead = step * std::max<int64_t>(1, 512 / rows);
    for (int64_t i = first; i < last; ++i) {
      int64_t row = 0;
      for (; row + n <= rows; row += n) visit(Spot<true, true>{i * step + row, row, ahead});
      if (row < rows) visit(Spot<true, false>{i * step + row, row, ahead, static_cast<int>(rows - row)});
    }
  }

  template <class Combine, class Term>
  HWY_INLINE void fold(float* results, const Term& term) const {
    HWY_ALIGN float more[most_rows];
    for (int64_t first = 0; first < width; first += plain_terms) {
      float* sums = first == 0 ? results : more;
      for (int64_t row = 0; row < rows; row += n) hn::StoreU(splat(Combine::neutral), d, sums + row);
      each_between(first, std::min(width, first + plain_terms), [&](auto spot) WEFT_INLINED {
        hn::StoreU(Combine::of(spot.of_row(sums), term(spot)), d, sums + spot.row);
      });
      for (int64_t row = 0; first > 0 && row < rows; row += n)
        hn::StoreU(Combine::of(hn::LoadU(d, results + row), hn::LoadU(d, more + row)), d, results + row);
    }
  }

  template <class Visit>
  HWY_INLINE void each(const Visit& visit) const {
    each_between(0, width, visit);
  }
};

template <bool Logarithm, class Rows>
HWY_NOINLINE void normalise(const Rows rows, const SoftmaxBlock& block) {
  const float* x = block.first;
  float* y = block.result;
  HWY_ALIGN float peaks[Rows::most_rows], totals[Rows::most_rows];
  // A load from the result would wait for the partial stores that it overlaps.
  constexpr bool holds = Rows::short_vectors > 0;
  V weights[holds ? Rows::short_vectors : 1];
  rows.template fold<Greatest>(peaks, [&](auto spot) WEFT_INLINED {
    if constexpr (std::is_same_v<Rows, Across>) spot.fetch(x);
    return spot.load(x);
  });
  for (int64_t row = 0; row < rows.rows; row += n) {
    const V peak = hn::Load(d, peaks + row);
    hn::Store(hn::IfThenZeroElse(peak == splat(-infinity), peak), d, peaks + row);
  }
  const auto shifted = [&](auto spot) WEFT_INLINED {
    const V logit = spot.load(x);
    return hn::IfThenZeroElse(logit == splat(infinity), logit - spot.of_row(peaks));
  };
  rows.template fold<Total>(totals, [&](auto spot) WEFT_INLINED {
    spot.fetch(x);
    spot.fetch(y, !Logarithm);
    const V weight = math::modest_exp(shifted(spot));
    if constexpr (!Logarithm && holds) weights[spot.number] = weight;
    if constexpr (!Logarithm && !holds) spot.store(weight, y);
    return weight;
  });
  for (int64_t row = 0; row < rows.rows; row += n) {
    V total = hn::Load(d, totals + row), share = splat(1.0F);
    if (!Logarithm && block.kind != SoftmaxKind::plain)
      total = hn::IfThenElse(total == hn::Zero(d), share, total);
    if (block.kind == SoftmaxKind::weighted)
      share = load_first(block.second + row, static_cast<int>(std::min<int64_t>(n, rows.rows - row)));
    hn::Store(Logarithm ? math::log(total) : share / total, d, totals + row);
  }
  rows.each([&](auto spot) WEFT_INLINED {
    if constexpr (std::is_same_v<Rows, Across>) spot.fetch(Logarithm ? x : y);
    const V total = spot.of_row(totals);
    spot.store(Logarithm ? shifted(spot) - total : (holds ? weights[spot.number] : spot.load(y)) * total, y);
  });
}

template <bool Logarithm, class Rows>
HWY_NOINLINE void pull_back(const Rows rows, const SoftmaxBlock& block) {
  const float *y = block.first, *flow = block.second;
  float* result = block.result;
  HWY_ALIGN float totals[Rows::most_rows];
  rows.template fold<Total>(totals, [&](auto spot) WEFT_INLINED {
    if constexpr (std::is_same_v<Rows, Across>) spot.fetch(flow);
    if constexpr (std::is_same_v<Rows, Across> && !Logarithm) spot.fetch(y);
    return Logarithm ? spot.load(flow) : spot.load(flow) * spot.load(y);
  });
  rows.each([&](auto spot) WEFT_INLINED {
    spot.fetch(y);
    spot.fetch(flow);
    const V total = spot.of_row(totals);
    if constexpr (Logarithm) {
      const V weight = math::exp(spot.load(y));
      const auto vanishes = hn::Or(total == hn::Zero(d), weight == hn::Zero(d));
      spot.store(spot.load(flow) - hn::IfThenZeroElse(vanishes, total * weight), result);
    } else {
      spot.store(spot.load(y) * (spot.load(flow) - total), result);
    }
  });
}

template <class Rows>
void run_rows(const Rows& rows, const SoftmaxBlock& block) {
  switch (block.kind) {
    case SoftmaxKind::logarithm: return normalise<true>(rows, block);
    case SoftmaxKind::gradient: return pull_back<false>(rows, block);
    case SoftmaxKind::logarithm_gradient: return pull_back<true>(rows, block);
    default: return normalise<false>(rows, block);
  }
}

template <int Vectors = 0>
void run_along(int64_t rows, const SoftmaxBlock& block) {
  if constexpr (Vectors < many) {
    if (block.width >= int64_t{Vectors + 1} * n) return run_along<Vectors + 1>(rows, block);
  }
  run_rows(Along<Vectors>{rows, block.width}, block);
}

void run_softmax(const SoftmaxBlock& whole) {
  if (whole.step != 1) return run_rows(Across{whole.rows, whole.width, whole.step}, whole);
  constexpr int64_t elements_in_group = 1024;
  const int64_t group = std::clamp<int64_t>(elements_in_group / whole.width, 1, n);
  SoftmaxBlock block = whole;
  for (int64_t row = 0; row < whole.rows; row += group) {
    block.first = whole.first + row * whole.width;
    block.second = whole.second + row * (whole.kind == SoftmaxKind::weighted ? 1 : whole.width);
    block.result = whole.result + row * whole.width;
    const int64_t rows = std::min(group, whole.rows - row);
    run_along(rows, block);
  }
}

SoftmaxKernel find_softmax() { return run_softmax; }
#else
SoftmaxKernel find_softmax() { return nullptr; }
#endif

}  // namespace
}  // namespace weft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::cpu {

HWY_EXPORT(find_softmax);
SoftmaxKernel softmax_kernel() { return HWY_DYNAMIC_DISPATCH(find_softmax)(); }

}  // namespace weft::cpu
#endif
