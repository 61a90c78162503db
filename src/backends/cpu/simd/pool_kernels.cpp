#include "backends/cpu/simd/pool_kernels.hpp"

#include <limits>

#include "backends/cpu/simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/pool_kernels.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/registers-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace weft::cpu::HWY_NAMESPACE {
namespace {

#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
using V = Vec<float>;
using Mask = hn::Mask<Tag<float>>;
constexpr Tag<float> d;
constexpr int n = lanes<float>;

HWY_INLINE Mask between(int64_t first, int64_t last) {
  const Tag<int32_t> integers;
  const auto lane = hn::Iota(integers, 0);
  return hn::RebindMask(
      d, hn::AndNot(lane < splat(static_cast<int32_t>(first)), lane < splat(static_cast<int32_t>(last))));
}

HWY_INLINE V larger_or_nan(V greatest, V value) {
  return hn::IfThenElse(hn::IsNaN(value), value, at_least(greatest, value));
}

// Whether the value is its window's result.
HWY_INLINE Mask attains(V value, V greatest) { return hn::Or(value == greatest, hn::IsNaN(value)); }

// One tap of a vector of windows, `Stride` elements apart. Only the elements from `first` up to `last` exist.
template <int Stride>
struct Tap {
  int64_t at, first, last;

  HWY_INLINE Mask inside() const {
    return between((first + Stride - 1) / Stride, (last + Stride - 1) / Stride);
  }

  HWY_INLINE V load(const float* array) const {
    const V low = part(array, 0);
    return Stride == 1 ? low : hn::ConcatEven(d, part(array, n), low);
  }

  HWY_INLINE void put(V value, float* array, bool adds) const {
    if (Stride == 1 && first == 0) {
      return store_first<float>(adds ? value + part(array, 0) : value, address(array, 0),
                                static_cast<int>(last));
    }
    const auto lane = hn::Iota(Tag<int32_t>(), 0);
    WEFT_UNROLL for (int i = 0; i < Stride * n; i += n) {
      Mask own = between(first - i, last - i);
      V spread = value;
      if constexpr (Stride == 2) {
        own = hn::And(own, hn::RebindMask(d, (lane & splat(1)) == splat(0)));
        spread = hn::TableLookupLanes(value, hn::IndicesFromVec(d, hn::ShiftRight<1>(lane + splat(i))));
      }
      hn::BlendedStore(adds ? spread + part(array, i) : spread, own, d, address(array, i));
    }
  }

 private:
  // NOLINTNEXTLINE(performance-no-int-to-ptr): masked lanes may lie outside the array
  HWY_INLINE float* address(const float* array, int i) const {
    return reinterpret_cast<float*>(reinterpret_cast<intptr_t>(array) + 4 * (at + i));
  }
  HWY_INLINE V part(const float* array, int i) const {
    return hn::MaskedLoad(between(first - i, last - i), d, address(array, i));
  }
};

// `count` windows, whose results start at `out`. With `Tiled`, each element lies in exactly one.
template <bool Gradient, int Stride, bool Tiled, class TapAt>
HWY_INLINE void pool_vector(const PoolBlock& block, int64_t out, int count, const TapAt& tap_at) {
  if constexpr (Gradient) {
    const V greatest = load_first(block.output + out, count);
    V flow = load_first(block.cotangent + out, count);
    for (int64_t i = 0; i < block.taps; ++i) {
      const Tap<Stride> tap = tap_at(i);
      const V value = tap.load(block.input);
      Mask wins = attains(value, greatest);
      if constexpr (!Tiled) wins = hn::And(wins, tap.inside());
      tap.put(hn::IfThenElseZero(wins, flow), block.result, !Tiled);
      flow = hn::IfThenZeroElse(wins, flow);
    }
  } else {
    V greatest = splat(-std::numeric_limits<float>::infinity());
    for (int64_t i = 0; i < block.taps; ++i) {
      const Tap<Stride> tap = tap_at(i);
      V value = tap.load(block.input);
      if constexpr (!Tiled) value = hn::IfThenElse(tap.inside(), value, greatest);
      greatest = larger_or_nan(greatest, value);
    }
    store_first<float>(greatest, block.result + out, count);
  }
}

// The windows of a line are on the lanes.
template <bool Gradient, int Stride, bool Tiled>
void pool_along(const PoolBlock block) {
  // Windows that tile their lines run on from one into the next.
  const int64_t lines = Tiled ? 1 : block.lines, windows = block.count * (Tiled ? block.lines : 1);
  for (int64_t line = 0; line < lines; ++line) {
    if (Gradient && !Tiled) std::fill_n(block.result + line * block.size, block.size, 0.0F);
    for (int64_t window = 0; window < windows; window += n) {
      const auto count = static_cast<int>(std::min<int64_t>(n, windows - window));
      const int64_t span = (count - 1) * Stride + 1;
      pool_vector<Gradient, Stride, Tiled>(block, line * windows + window, count, [&](int64_t tap) {
        const int64_t element = window * Stride + tap * block.dilation - block.before;
        return Tap<Stride>{line * block.size + element, Tiled ? 0 : std::clamp<int64_t>(-element, 0, span),
                           Tiled ? span : std::clamp<int64_t>(block.size - element, 0, span)};
      });
    }
  }
}

// The inner axis is on the lanes.
template <bool Gradient, bool Tiled>
void pool_across(const PoolBlock block) {
  const int64_t inner = block.inner, line_size = block.size * inner;
  for (int64_t line = 0; line < block.lines; ++line) {
    if (Gradient && !Tiled) std::fill_n(block.result + line * line_size, line_size, 0.0F);
    for (int64_t column = 0; column < inner; column += n) {
      const auto count = static_cast<int>(std::min<int64_t>(n, inner - column));
      for (int64_t window = 0; window < block.count; ++window) {
        pool_vector<Gradient, 1, Tiled>(
            block, (line * block.count + window) * inner + column, count, [&](int64_t tap) {
              const int64_t element = window * block.stride + tap * block.dilation - block.before;
              const bool exists = Tiled || (element >= 0 && element < block.size);
              return Tap<1>{line * line_size + element * inner + column, 0, exists ? count : 0};
            });
      }
    }
  }
}

// Tiled windows of two neighbours, in whole vectors, which need no masks. Returns how many it took.
template <bool Gradient>
int64_t pool_neighbours(const PoolBlock block) {
  const int64_t windows = block.count * block.lines / n * n;
  for (int64_t i = 0; i < windows; i += n) {
    const V low = hn::LoadU(d, block.input + 2 * i), high = hn::LoadU(d, block.input + 2 * i + n);
    const V first = hn::ConcatEven(d, high, low);
    if constexpr (Gradient) {
      const Mask wins = attains(first, hn::LoadU(d, block.output + i));
      const V flow = hn::LoadU(d, block.cotangent + i);
      hn::StoreInterleaved2(hn::IfThenElseZero(wins, flow), hn::IfThenZeroElse(wins, flow), d,
                            block.result + 2 * i);
    } else {
      const V second = hn::ConcatOdd(d, high, low);
      hn::StoreU(larger_or_nan(first, second), d, block.result + i);
    }
  }
  return windows;
}

// Tiled windows of two rows.
template <bool Gradient>
void pool_two_rows(const PoolBlock block) {
  const int64_t inner = block.inner;
  const auto rest = static_cast<int>(inner % n);
  for (int64_t window = 0; window < block.lines * block.count; ++window) {
    const auto take = [&](int64_t column, int count) __attribute__((always_inline)) {
      const auto load = [&](const float* at) {
        return count == n ? hn::LoadU(d, at) : load_first(at, count);
      };
      const int64_t out = window * inner + column, in = out + window * inner;
      const V first = load(block.input + in);
      if constexpr (Gradient) {
        const Mask wins = attains(first, load(block.output + out));
        const V flow = load(block.cotangent + out);
        store_first<float>(hn::IfThenElseZero(wins, flow), block.result + in, count);
        store_first<float>(hn::IfThenZeroElse(wins, flow), block.result + in + inner, count);
      } else {
        store_first<float>(larger_or_nan(first, load(block.input + in + inner)), block.result + out, count);
      }
    };
    for (int64_t column = 0; column + n <= inner; column += n) take(column, n);
    if (rest != 0) take(inner - rest, rest);
  }
}

template <bool Gradient>
void pool_pairs(PoolBlock block) {
  if (block.inner > 1) return pool_two_rows<Gradient>(block);
  const int64_t done = pool_neighbours<Gradient>(block);
  block.count = block.count * block.lines - done;
  block.lines = 1;
  block.input += 2 * done;
  block.result += Gradient ? 2 * done : done;
  if constexpr (Gradient) {
    block.output += done;
    block.cotangent += done;
  }
  pool_along<Gradient, 2, true>(block);
}

template <bool Gradient, bool Tiled>
void pool_lines(const PoolBlock& block) {
  if (Tiled && block.taps == 2) return pool_pairs<Gradient>(block);
  if (block.inner > 1) return pool_across<Gradient, Tiled>(block);
  block.stride == 1 ? pool_along<Gradient, 1, Tiled>(block) : pool_along<Gradient, 2, Tiled>(block);
}

void run_pool(const PoolBlock& block) {
  if (block.cotangent == nullptr)
    return block.is_tiled() ? pool_lines<false, true>(block) : pool_lines<false, false>(block);
  block.is_tiled() ? pool_lines<true, true>(block) : pool_lines<true, false>(block);
}

PoolKernel find_pool() { return run_pool; }
#else
PoolKernel find_pool() { return nullptr; }
#endif

}  // namespace
}  // namespace weft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::cpu {

HWY_EXPORT(find_pool);
PoolKernel pool_kernel() { return HWY_DYNAMIC_DISPATCH(find_pool)(); }

}  // namespace weft::cpu
#endif
