// Elementary functions of vectors, good to a few units in the last place. They treat NaN, infinities and
// zeros as the C library does. Included once for each target.
#if defined(WEFT_CPU_MATH_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef WEFT_CPU_MATH_INL
#undef WEFT_CPU_MATH_INL
#else
#define WEFT_CPU_MATH_INL
#endif

#include <limits>
#include <numbers>

#include "backends/cpu/simd/gelu_curves.hpp"
#include "backends/cpu/simd/registers-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace weft::cpu::HWY_NAMESPACE::math {

template <class V>
using Element = hn::TFromV<V>;
template <class V>
inline constexpr bool is_single = sizeof(Element<V>) == 4;
template <class V>
inline constexpr int mantissa_bits = std::numeric_limits<Element<V>>::digits - 1;
inline constexpr double infinity = std::numeric_limits<double>::infinity();

template <class V>
HWY_INLINE V number(double value) {
  return splat(static_cast<Element<V>>(value));
}

/// The coefficients start with the constant one.
template <class V, class... Rest>
HWY_INLINE V polynomial(V x, double first, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return number<V>(first);
  } else {
    return hn::MulAdd(polynomial(x, rest...), x, number<V>(first));
  }
}

/// Adding this rounds a small number to an integer, which is then also the low bits of the sum.
template <class V>
HWY_INLINE V rounder() {
  return number<V>(1.5 * static_cast<double>(int64_t{1} << mantissa_bits<V>));
}

/// 2^(n + More), for an integer in the range of normal exponents.
template <int More = 0, class V>
HWY_INLINE V power_of_two(V n) {
  const hn::DFromV<V> d;
  const V biased = n + (rounder<V>() + number<V>(More + (is_single<V> ? 127 : 1023)));
  return hn::BitCast(
      d, hn::ShiftLeft<mantissa_bits<V>>(hn::BitCast(hn::RebindToUnsigned<decltype(d)>(), biased)));
}

/// x * 2^n, which may overflow or vanish.
template <class V>
HWY_INLINE V scale_up(V x, V n) {
#if HWY_TARGET == HWY_AVX3
  if constexpr (is_single<V>) return V{_mm512_scalef_ps(x.raw, n.raw)};
#endif
  // In two factors, each with about half of the exponent.
  const hn::DFromV<V> d;
  const hn::RebindToUnsigned<decltype(d)> integers;
  const auto both = hn::BitCast(integers, n + (rounder<V>() + number<V>(is_single<V> ? 254 : 2046)));
  const auto half = hn::ShiftRight<1>(both);
  return x * hn::BitCast(d, hn::ShiftLeft<mantissa_bits<V>>(half)) *
         hn::BitCast(d, hn::ShiftLeft<mantissa_bits<V>>(both - half));
}

// ln 2 in two parts, the first so short that its product with an exponent is exact.
inline constexpr double ln2_high = 0.693145751953125;
inline constexpr double ln2_low = 1.4286068203094172321e-6;

/// Finds n with x = n ln 2 + r, and gives e^r - 1.
template <class V>
HWY_INLINE V reduced_expm1(V x, V& n) {
  n = hn::MulAdd(x, number<V>(std::numbers::log2e), rounder<V>()) - rounder<V>();
  const V r = hn::NegMulAdd(n, number<V>(ln2_low), hn::NegMulAdd(n, number<V>(ln2_high), x));
  if constexpr (is_single<V>) {
    return r * polynomial(r, 1, 0.5, 0.16666543, 0.0416662822, 0.00836657743, 0.00139464365);
  } else {
    return r * polynomial(r, 1, 1. / 2, 1. / 6, 1. / 24, 1. / 120, 1. / 720, 1. / 5040, 1. / 40320,
                          1. / 362880, 1. / 3628800, 1. / 39916800, 1. / 479001600, 1. / 6227020800);
  }
}

/// For an argument that is known to be within the range that `exp` clamps to.
template <class V>
HWY_INLINE V bounded_exp(V x) {
  V n;
  const V fraction = reduced_expm1(x, n);
  return scale_up(fraction + number<V>(1), n);
}

/// Up to here, one factor covers the exponents of a float32's exponential.
inline constexpr float largest_modest_exponent = 43;

/// For a float32 of at most that. The polynomial is that of `reduced_expm1`, divided by 2^64.
template <class V>
HWY_INLINE V modest_exp(V x) {
  x = at_least(x, number<V>(-120));
  if constexpr (HWY_TARGET == HWY_AVX3) return bounded_exp(x);
  constexpr double s = 0x1p-64;
  const V bias = rounder<V>() + number<V>(127 + 64);
  const V biased = hn::MulAdd(x, number<V>(std::numbers::log2e), bias), n = biased - bias;
  const V r = hn::NegMulAdd(n, number<V>(ln2_low), hn::NegMulAdd(n, number<V>(ln2_high), x));
  const hn::DFromV<V> d;
  const V power = hn::BitCast(d, hn::ShiftLeft<23>(hn::BitCast(hn::RebindToUnsigned<decltype(d)>(), biased)));
  return power *
         polynomial(r, s, s, 0.5 * s, 0.16666543 * s, 0.0416662822 * s, 0.00836657743 * s, 0.00139464365 * s);
}

/// Beyond this, an exponential has long overflowed or vanished.
template <class V>
inline constexpr double largest_exponent = is_single<V> ? 120 : 800;

template <class V>
HWY_INLINE V exp(V x) {
  const double limit = largest_exponent<V>;
  return bounded_exp(at_least(at_most(x, number<V>(limit)), number<V>(-limit)));
}

/// For an argument within 80 of zero.
template <class V>
HWY_INLINE V bounded_expm1(V x) {
  V n;
  const V fraction = reduced_expm1(x, n);
  const V power = power_of_two(n);
  return hn::MulAdd(power, fraction, power - number<V>(1));
}

template <class V>
HWY_INLINE V expm1(V x) {
  const V limit = number<V>(40);
  const V near = bounded_expm1(at_least(at_most(x, limit), hn::Neg(limit)));
  return hn::CopySign(hn::IfThenElse(x > limit, exp(x), near), x);
}

template <class V>
HWY_INLINE V tanh(V x) {
  const V magnitude = at_most(hn::Abs(x), number<V>(20));
  const V t = bounded_expm1(magnitude + magnitude);
  return hn::CopySign(t / (t + number<V>(2)), x);
}

template <class V>
HWY_INLINE V sigmoid(V x) {
  return number<V>(1) / (number<V>(1) + exp(hn::Neg(x)));
}

/// Finds n with x = 2^n m and m between sqrt(1/2) and sqrt(2), and gives m - 1.
template <class V>
HWY_INLINE V split_exponent(V x, V& n) {
  const hn::DFromV<V> d;
  const hn::RebindToSigned<decltype(d)> integers;
  const auto is_denormal = x < splat(std::numeric_limits<Element<V>>::min());
  const auto bits = hn::BitCast(integers, hn::IfThenElse(is_denormal, x * number<V>(0x1p54), x));
  const auto exponent =
      hn::ShiftRight<mantissa_bits<V>>(bits - hn::BitCast(integers, number<V>(std::numbers::sqrt2 / 2)));
  n = hn::BitCast(d, exponent + hn::BitCast(integers, rounder<V>())) -
      hn::IfThenElse(is_denormal, rounder<V>() + number<V>(54), rounder<V>());
  return hn::BitCast(d, bits - hn::ShiftLeft<mantissa_bits<V>>(exponent)) - number<V>(1);
}

template <class V>
HWY_INLINE V log(V x) {
  const hn::DFromV<V> d;
  V n;
  const V f = split_exponent(x, n);
  // log m = 2 atanh s = 2 s + s * rest, and 2 s = f - s f.
  const V s = f / (f + number<V>(2));
  const V u = s * s;
  const V rest = u * (is_single<V> ? polynomial(u, 2. / 3, 2. / 5, 2. / 7, 2. / 9)
                                   : polynomial(u, 2. / 3, 2. / 5, 2. / 7, 2. / 9, 2. / 11, 2. / 13, 2. / 15,
                                                2. / 17, 2. / 19, 2. / 21));
  const V small = hn::MulAdd(n, number<V>(ln2_low), hn::MulAdd(s, rest - f, f));
  const V result = hn::IfThenElse(x < number<V>(infinity), hn::MulAdd(n, number<V>(ln2_high), small), x);
  const V edge = hn::IfThenElse(x < hn::Zero(d), hn::NaN(d), number<V>(-infinity));
  return hn::IfThenElse(x <= hn::Zero(d), edge, result);
}

template <class V>
HWY_INLINE V log1p(V x) {
  const V one = number<V>(1);
  const V sum = x + one;
  const V lost = x - (sum - one);  // in rounding the sum
  const V correction = hn::IfThenElseZero(hn::Abs(lost) > number<V>(0), lost / sum);
  return hn::IfThenElse(sum == one, x, log(sum) + correction);
}

/// `less_half_turns` loses accuracy beyond this.
template <class V>
inline constexpr double largest_angle = is_single<V> ? 30000 : 1e11;

/// x - n pi. It needs a fused multiply-add.
template <class V>
HWY_INLINE V less_half_turns(V x, V n) {
  x = hn::NegMulAdd(n, number<V>(std::numbers::pi), x);
  x = hn::NegMulAdd(n, number<V>(is_single<V> ? -8.742277657347586e-08 : 1.2246467991473532e-16), x);
  return hn::NegMulAdd(n, number<V>(is_single<V> ? -3.4302490200117637e-15 : -2.9947698097183397e-33), x);
}

/// The sign bit, if the integer that `rounder` was added to is odd.
template <class V>
HWY_INLINE V parity(V rounded) {
  const hn::DFromV<V> d;
  const auto bits = hn::BitCast(hn::RebindToUnsigned<decltype(d)>(), rounded);
  return hn::BitCast(d, hn::ShiftLeft<8 * sizeof(Element<V>) - 1>(bits));
}

/// sin x, or cos x.
template <bool Cosine, class V>
HWY_INLINE V sine(V x) {
  const V turns = hn::MulAdd(x, number<V>(std::numbers::inv_pi), number<V>(Cosine ? 0.5 : 0)) + rounder<V>();
  const V r = less_half_turns(x, turns - rounder<V>() - number<V>(Cosine ? 0.5 : 0));
  const V ratio = is_single<V>
                      ? polynomial(r * r, 1, -0.166666667, 0.00833333271, -0.000198410674, 2.75349102e-06,
                                   -2.40435215e-08)
                      : polynomial(r * r, 1, -0.16666666666666666, 0.008333333333333316,
                                   -0.00019841269841254952, 2.7557319219157402e-06, -2.5052107616253936e-08,
                                   1.6058977264345972e-10, -7.643968760703259e-13, 2.7314256159111054e-15);
  const V value = hn::Xor(r * ratio, parity(turns));
  return Cosine ? value : hn::IfThenElse(x == number<V>(0), x, value);
}

// The rest is for float32 only.

#if HWY_TARGET == HWY_AVX3
// Two registers hold a coefficient of every piece, and one instruction picks from them.
HWY_INLINE Vec<float> look_up(const PiecewiseCurve& curve, Vec<float> distance) {
  using V = Vec<float>;
  const V scale = number<V>(PiecewiseCurve::pieces_per_unit);
  const V piece = hn::MulAdd(distance, scale, rounder<V>());
  const V offset = hn::MulSub(distance, scale, piece - rounder<V>());
  V sum = hn::Zero(Tag<float>());
  WEFT_UNROLL for (int power = PiecewiseCurve::degree; power >= 0; --power) {
    const float* row = curve.coefficients[power];
    const V coefficient{_mm512_permutex2var_ps(_mm512_load_ps(row), _mm512_castps_si512(piece.raw),
                                               _mm512_load_ps(row + 16))};
    sum = power == PiecewiseCurve::degree ? coefficient : hn::MulAdd(sum, offset, coefficient);
  }
  return sum;
}

template <class V>
HWY_INLINE V gelu(V x) {
  const V distance = at_most(hn::Abs(x), number<V>(PiecewiseCurve::reach));
  return hn::NegMulAdd(distance, look_up(gelu_curves.tail_mass, distance), hn::Max(x, number<V>(0)));
}

template <class V>
HWY_INLINE V gelu_slope(V x) {
  const V below =
      look_up(gelu_curves.slope_below_zero, at_most(hn::Abs(x), number<V>(PiecewiseCurve::reach)));
  return hn::IfThenElse(x > number<V>(0), number<V>(1) - below, below);
}
#else
// factor * 2^exponent, or zero from the reach on. The tails' logarithms are smooth enough for one polynomial.
template <class V>
HWY_INLINE V fading(V distance, V factor, V exponent) {
  const V n = (exponent + rounder<V>()) - rounder<V>();
  const V fraction =
      polynomial(exponent - n, 1, 0.693146978, 0.240222421, 0.055507338, 0.00967151238, 0.00132647097);
  return hn::IfThenZeroElse(distance >= number<V>(PiecewiseCurve::reach),
                            factor * power_of_two(n) * fraction);
}

template <class V>
HWY_INLINE V gelu(V x) {
  const V a = hn::Abs(x);
  const V exponent = polynomial(a, -1, -1.15111853, -0.459099752, -0.0528039752, 0.00747985841,
                                -0.000436683949, -6.88681452e-05, 1.59071639e-05, -9.62292935e-07);
  return hn::Max(x, number<V>(0)) - fading(a, a, exponent);
}

template <class V>
HWY_INLINE V gelu_slope(V x) {
  const V a = hn::Abs(x);
  const V exponent = polynomial(a, -0.588404634, -0.383195875, -0.56061568, -0.0550269898, 0.0150631799,
                                -0.00313096147, 0.000453589773, -3.98276166e-05, 1.56304434e-06);
  const V below = fading(a, number<V>(0.7517915247) - a, exponent);  // where the slope crosses zero
  return hn::IfThenElse(x > number<V>(0), number<V>(1) - below, below);
}
#endif

/// The polynomial is log(erfc(a)) / a, up to where erf rounds to 1.
template <class V>
HWY_INLINE V erf(V x) {
  const V a = at_most(hn::Abs(x), number<V>(3.95));
  return hn::CopySign(
      bounded_expm1(a * polynomial(a, -1.12837923, -0.636619389, -0.102777839, 0.0191530827, 0.000160363954,
                                   -0.00166699744, 0.000632821291, -0.000117637108, 9.25581844e-06)),
      x);
}

}  // namespace weft::cpu::HWY_NAMESPACE::math
HWY_AFTER_NAMESPACE();

#endif
