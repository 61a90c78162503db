#include "backends/cpu/simd/fourier_kernels.hpp"

#include <cmath>
#include <complex>
#include <numbers>
#include <utility>
#include <vector>

#include "backends/cpu/simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/fourier_kernels.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/transpose-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace weft::cpu::HWY_NAMESPACE {
namespace {

#if __has_include(<kissfft/kissfft.hh>)

/// A number on each lane. Code for other targets, such as an allocator, must be told its alignment.
template <class T>
struct alignas(sizeof(Vec<T>)) Each {
  Each() = default;
  HWY_INLINE Each(Vec<T> value) : value(value) {}
  HWY_INLINE Each(double number) : value(splat(static_cast<T>(number))) {}
  Vec<T> value;
};

// KISS FFT is a template for any kind of number. It is compiled here for each target, and finds these in
// place of the standard's. Its angles are in turns, which a float holds exactly.
namespace kiss {
namespace std {

using ::std::size_t, ::std::swap, ::std::vector;

template <class Real>
struct complex {
  HWY_INLINE Real real() const { return x; }
  HWY_INLINE Real imag() const { return y; }
  complex() = default;
  HWY_INLINE complex(Real x, Real y) : x(x), y(y) {}
  HWY_INLINE complex operator+(const complex& z) const { return {x + z.x, y + z.y}; }
  HWY_INLINE complex operator-(const complex& z) const { return {x - z.x, y - z.y}; }
  HWY_INLINE complex operator*(Real factor) const { return {x * factor, y * factor}; }
  HWY_INLINE complex operator*(const complex& z) const {
    return {hn::NegMulAdd(y.value, z.y.value, x.value * z.x.value),
            hn::MulAdd(y.value, z.x.value, x.value * z.y.value)};
  }
  HWY_INLINE void operator+=(const complex& z) { *this = *this + z; }
  HWY_INLINE void operator*=(Real factor) { *this = *this * factor; }
  Real x, y;
};

template <class Real>
Real acos(Real /*minus_one*/) {
  return 0.5;
}
template <class Real>
complex<Real> exp(complex<Real> turns) {
  const double angle = 2 * ::std::numbers::pi * hn::GetLane(turns.y.value);
  return {::std::cos(angle), ::std::sin(angle)};
}
[[maybe_unused]] void conj() {}  // named by a method that is not used

}  // namespace std

#undef KISSFFT_CLASS_HH
#include <kissfft/kissfft.hh>

}  // namespace kiss

#define WEFT_ON_EACH(symbol)                                 \
  template <class T>                                         \
  HWY_INLINE Each<T> operator symbol(Each<T> a, Each<T> b) { \
    return a.value symbol b.value;                           \
  }
WEFT_ON_EACH(+)
WEFT_ON_EACH(-)
WEFT_ON_EACH(*)
#undef WEFT_ON_EACH
template <class T>
HWY_INLINE Each<T> operator-(Each<T> a) {
  return hn::Neg(a.value);
}
template <class T>
Each<T> operator*(double a, Each<T> b) {
  return Each<T>(a) * b;
}
template <class T>
Each<T> operator/(Each<T> a, size_t b) {
  return static_cast<double>(hn::GetLane(a.value)) / static_cast<double>(b);
}

template <class T>
class LaneByLane final : public LineTransform {
 public:
  LaneByLane(int64_t length, bool is_backward) : length_(length), plan_(length, is_backward) {}

  int64_t scratch_bytes() const override { return 2 * length_ * static_cast<int64_t>(sizeof(Complex)); }

  void run(Lines from, Lines to, int64_t count, const std::byte* twiddles,
           std::byte* scratch) const override {
    auto* in = reinterpret_cast<Complex*>(scratch);
    Complex* out = in + length_;
    for (int64_t line = 0; line < count; line += lanes<T>) {
      const auto own = static_cast<int>(std::min<int64_t>(lanes<T>, count - line));
      load_lines(from, line, own, in);
      plan_.transform(in, out);
      for (int64_t i = 0; twiddles != nullptr && i < length_; ++i)
        out[i] = out[i] * load(twiddles + offset(from, line, i), from.line_stride, own);
      store_lines(out, to, line, own);
    }
  }

  void mix_mirrored(const std::byte* from, int64_t last, double scale, const std::byte* factors,
                    std::byte* to) const override {
    const Each<T> weight(scale);
    for (int64_t k = 0, count = last / 2 + 1; k < count; k += lanes<T>) {
      const auto own = static_cast<int>(std::min<int64_t>(lanes<T>, count - k));
      const Complex a = load(from + k * size, 1, own), mirrored = load(from + (last - k) * size, -1, own);
      const Complex b(mirrored.x, -mirrored.y);
      const Complex even = (a + b) * weight, odd = load(factors + k * size, 1, own) * (a - b);
      store(even + odd, to + k * size, 1, own);
      store({even.x - odd.x, odd.y - even.y}, to + (last - k) * size, -1, own);
    }
  }

 private:
  using Complex = kiss::std::complex<Each<T>>;
  static constexpr int64_t size = 2 * sizeof(T), per_square = (lanes<T> + 1) / 2;

  static int64_t offset(const Lines& lines, int64_t line, int64_t i) {
    return (line * lines.line_stride + i * lines.element_stride) * size;
  }

  /// How many elements of each line can go through whole squares of real numbers, transposed.
  int64_t in_squares(const Lines& lines, int count) const {
    return lanes<T> > 1 && lines.element_stride == 1 && count == lanes<T> ? length_ - length_ % per_square
                                                                          : 0;
  }

  HWY_INLINE void load_lines(Lines from, int64_t line, int count, Complex* to) const {
    int64_t i = 0;
    for (const int64_t end = in_squares(from, count); i < end; i += per_square) {
      Vec<T> rows[lanes<T>];
      WEFT_UNROLL for (int j = 0; j < lanes<T>; ++j) rows[j] =
          hn::LoadU(Tag<T>(), reinterpret_cast<const T*>(from.first + offset(from, line + j, i)));
      transpose<T>(rows);
      WEFT_UNROLL for (int j = 0; j < lanes<T> / 2; ++j) to[i + j] = {rows[2 * j], rows[2 * j + 1]};
    }
    for (; i < length_; ++i) to[i] = load(from.first + offset(from, line, i), from.line_stride, count);
  }

  HWY_INLINE void store_lines(const Complex* from, Lines to, int64_t line, int count) const {
    int64_t i = 0;
    for (const int64_t end = in_squares(to, count); i < end; i += per_square) {
      Vec<T> rows[lanes<T>] = {};
      WEFT_UNROLL for (int j = 0; j < lanes<T> / 2; ++j) rows[2 * j] = from[i + j].x.value,
                                                                  rows[2 * j + 1] = from[i + j].y.value;
      transpose<T>(rows);
      WEFT_UNROLL for (int j = 0; j < lanes<T>; ++j)
          hn::StoreU(rows[j], Tag<T>(), reinterpret_cast<T*>(to.first + offset(to, line + j, i)));
    }
    for (; i < length_; ++i) store(from[i], to.first + offset(to, line, i), to.line_stride, count);
  }

  static HWY_INLINE Complex load(const std::byte* from, int64_t stride, int count) {
    Complex z;
    if (stride == 1 && count == lanes<T>) {
      hn::LoadInterleaved2(Tag<T>(), reinterpret_cast<const T*>(from), z.x.value, z.y.value);
      return z;
    }
    if (stride == -1 && count == lanes<T>) {
      hn::LoadInterleaved2(Tag<T>(), reinterpret_cast<const T*>(from - (count - 1) * size), z.x.value,
                           z.y.value);
      return {hn::Reverse(Tag<T>(), z.x.value), hn::Reverse(Tag<T>(), z.y.value)};
    }
    HWY_ALIGN T pairs[2 * lanes<T>] = {};
    for (int lane = 0; lane < count; ++lane) std::memcpy(pairs + 2 * lane, from + lane * stride * size, size);
    hn::LoadInterleaved2(Tag<T>(), pairs, z.x.value, z.y.value);
    return z;
  }

  static HWY_INLINE void store(const Complex& z, std::byte* to, int64_t stride, int count) {
    if (stride == 1 && count == lanes<T>)
      return hn::StoreInterleaved2(z.x.value, z.y.value, Tag<T>(), reinterpret_cast<T*>(to));
    if (stride == -1 && count == lanes<T>)
      return hn::StoreInterleaved2(hn::Reverse(Tag<T>(), z.x.value), hn::Reverse(Tag<T>(), z.y.value),
                                   Tag<T>(), reinterpret_cast<T*>(to - (count - 1) * size));
    HWY_ALIGN T pairs[2 * lanes<T>];
    hn::StoreInterleaved2(z.x.value, z.y.value, Tag<T>(), pairs);
    for (int lane = 0; lane < count; ++lane) std::memcpy(to + lane * stride * size, pairs + 2 * lane, size);
  }

  int64_t length_;
  kiss::kissfft<Each<T>> plan_;
};

LineTransform* new_line_transform(int64_t length, bool is_backward, bool is_wide) {
  if (is_wide) return new LaneByLane<double>(length, is_backward);
  return new LaneByLane<float>(length, is_backward);
}

#else
LineTransform* new_line_transform(int64_t, bool, bool) { return nullptr; }
#endif

}  // namespace
}  // namespace weft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::cpu {

HWY_EXPORT(new_line_transform);

std::unique_ptr<LineTransform> make_line_transform(int64_t length, bool is_backward, bool is_wide) {
  return std::unique_ptr<LineTransform>(
      HWY_DYNAMIC_DISPATCH(new_line_transform)(length, is_backward, is_wide));
}

}  // namespace weft::cpu
#endif
