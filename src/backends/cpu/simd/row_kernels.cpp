#include "backends/cpu/simd/row_kernels.hpp"

#include <array>
#include <cmath>
#include <span>

#include "backends/cpu/simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/row_kernels.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/registers-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace weft::cpu::HWY_NAMESPACE {
namespace {

template <class T>
HWY_INLINE void add_multiple(T* out, const T* in, T factor, int64_t count) {
  const Tag<T> d;
  int64_t j = 0;
  for (; j + lanes<T> <= count; j += lanes<T>)
    hn::StoreU(hn::LoadU(d, out + j) + hn::LoadU(d, in + j) * splat(factor), d, out + j);
  // The next update may read what a masked store has written, and would wait for it.
  for (; j < count; ++j) out[j] += in[j] * factor;
}

template <class T>
HWY_INLINE void fetch_row(const T* row, int64_t width) {
  constexpr int64_t line = 64 / sizeof(T), most = 16 * line;
  for (int64_t j = 0; j < std::min(width, most); j += line) __builtin_prefetch(row + j);
}

bool is_cached(const Band& band) {
  return (band.last - band.first) * band.width * itemsize(band.dtype) <= 512 << 10;
}

// A width that is not 0 is the band's, whose rows then have one part.
template <class T, int64_t Width>
void add_each(const Band& band) {
  const auto [rows, updates, output, dtype, count, any_width, first, last, clears, sources, given, any_parts,
              zero_hides] = band;
  const int64_t width = Width > 0 ? Width : any_width, parts = Width > 0 ? 1 : any_parts,
                length = width / parts;
  const int64_t ahead = std::clamp<int64_t>(512 / width, 4, 32);
  const T *const table = reinterpret_cast<const T*>(updates), *const factors =
                                                                  reinterpret_cast<const T*>(given);
  T* const sums = reinterpret_cast<T*>(output);
  const int64_t fetched = is_cached(band) ? 0 : count - ahead;
  for (int64_t i = 0; i < count; ++i) {
    if (i < fetched && rows[i + ahead] >= first && rows[i + ahead] < last) {
      fetch_row(sums + rows[i + ahead] * width, width);
      if (sources != nullptr) fetch_row(table + sources[i + ahead] * width, width);
    }
    if (rows[i] < first || rows[i] >= last) continue;
    T* out = sums + rows[i] * width;
    const T* in = table + (sources != nullptr ? sources[i] : i) * width;
    for (int64_t part = 0; part < parts; ++part, out += length, in += length) {
      const T factor = factors != nullptr ? factors[i * parts + part] : 1;
      if (!zero_hides || (factor != 0 && std::isfinite(factor))) {
        add_multiple(out, in, factor, length);
        continue;
      }
      for (int64_t j = 0; j < length && factor != 0; ++j) out[j] += in[j] == 0 ? 0 : in[j] * factor;
    }
  }
}

// For short rows that have neither sources nor factors, and whose sums stay in the cache.
template <class T, int64_t Width>
void add_plainly(const Band& band) {
  const T* in = reinterpret_cast<const T*>(band.updates);
  T* const sums = reinterpret_cast<T*>(band.output);
  const int64_t first = band.first, last = band.last;
  for (const int64_t row : std::span(band.rows, band.count)) {
    WEFT_UNROLL for (int64_t j = 0; j < Width; ++j) {
      if (row >= first && row < last) sums[row * Width + j] += in[j];
    }
    in += Width;
  }
}

template <class T>
void add_typed(const Band& band) {
  constexpr std::array plain{add_plainly<T, 1>, add_plainly<T, 2>, add_plainly<T, 3>, add_plainly<T, 4>};
  if (band.sources == nullptr && band.factors == nullptr && band.width > 0 &&
      band.width <= std::ssize(plain) && is_cached(band))
    return plain[band.width - 1](band);
  constexpr std::array kernels{add_each<T, 0>, add_each<T, 1>, add_each<T, 2>, add_each<T, 3>,
                               add_each<T, 4>};
  kernels[band.parts == 1 && band.width < std::ssize(kernels) ? band.width : 0](band);
}

void add_band(const Band& band) { band.dtype == float32 ? add_typed<float>(band) : add_typed<double>(band); }

template <class T>
void run_down(const T* in, T* out, int64_t n, int64_t stride, int64_t count) {
  const Tag<double> d;
  const hn::Rebind<T, Tag<double>> stored;
  std::array<double, most_running_columns> sums;
  std::fill_n(sums.begin(), count, 0);
  for (int64_t i = 0; i < n; ++i, in += stride, out += stride) {
    int64_t j = 0;
    for (; j + lanes<double> <= count; j += lanes<double>) {
      Vec<double> total = hn::LoadU(d, &sums[j]);
      if constexpr (std::is_same_v<T, float>) {
        total = total + hn::PromoteTo(d, hn::LoadU(stored, in + j));
        hn::StoreU(hn::DemoteTo(stored, total), stored, out + j);
      } else {
        total = total + hn::LoadU(d, in + j);
        hn::StoreU(total, d, out + j);
      }
      hn::StoreU(total, d, &sums[j]);
    }
    for (; j < count; ++j) out[j] = static_cast<T>(sums[j] += in[j]);
  }
}

void run_down_columns(DType dtype, const std::byte* in, std::byte* out, int64_t n, int64_t stride,
                      int64_t count) {
  if (dtype == float32)
    return run_down(reinterpret_cast<const float*>(in), reinterpret_cast<float*>(out), n, stride, count);
  run_down(reinterpret_cast<const double*>(in), reinterpret_cast<double*>(out), n, stride, count);
}

}  // namespace
}  // namespace weft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::cpu {

HWY_EXPORT(add_band);
void add_floating_rows(const Band& band) { HWY_DYNAMIC_DISPATCH(add_band)(band); }

HWY_EXPORT(run_down_columns);
void sum_floating_columns(DType dtype, const std::byte* in, std::byte* out, int64_t n, int64_t stride,
                          int64_t count) {
  HWY_DYNAMIC_DISPATCH(run_down_columns)(dtype, in, out, n, stride, count);
}

}  // namespace weft::cpu
#endif
