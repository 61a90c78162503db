// More functions of vectors, as accurate as those of math-inl.hpp. They need a fused multiply-add.
// Included once for each target.
#if defined(WEFT_CPU_RARE_MATH_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef WEFT_CPU_RARE_MATH_INL
#undef WEFT_CPU_RARE_MATH_INL
#else
#define WEFT_CPU_RARE_MATH_INL
#endif

#include <array>

#include "backends/cpu/simd/math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace weft::cpu::HWY_NAMESPACE::math {

using std::numbers::pi;

/// `polynomial` for many coefficients. It takes the even and the odd powers side by side.
template <class V, size_t Count>
HWY_INLINE V series(V x, const std::array<double, Count>& coefficients) {
  const V square = x * x;
  V sums[2];
  WEFT_UNROLL for (size_t done = 0; done < Count; ++done) {
    const size_t power = Count - 1 - done;
    const V coefficient = number<V>(coefficients[power]);
    sums[power % 2] = done < 2 ? coefficient : hn::MulAdd(sums[power % 2], square, coefficient);
  }
  return hn::MulAdd(sums[1], x, sums[0]);
}

template <class V>
HWY_INLINE auto has_sign(V x) {
  return hn::CopySign(number<V>(1), x) < number<V>(0);
}

template <bool Cosine, class V>
HWY_INLINE V hyperbolic(V x) {
  const V a = at_most(hn::Abs(x), number<V>(largest_exponent<V>)), one = number<V>(1);
  V n;
  const V fraction = reduced_expm1(a, n);
  const V half = scale_up(fraction + one, n - one);
  if constexpr (Cosine) return half + number<V>(0.25) / half;
  const V power = power_of_two(n), t = hn::MulAdd(power, fraction, power - one);
  return hn::CopySign(hn::IfThenElse(a > number<V>(20), half, number<V>(0.5) * (t + t / (t + one))), x);
}

/// log1p(near), or log(2 a) where `a` is too large to be squared.
template <class V>
HWY_INLINE V area(V a, V near) {
  const auto is_far = a > number<V>(0x1p50);
  return log1p(hn::IfThenElse(is_far, a, near)) + hn::IfThenElseZero(is_far, number<V>(std::numbers::ln2));
}

template <class V>
HWY_INLINE V asinh(V x) {
  const V a = hn::Abs(x), one = number<V>(1);
  return hn::CopySign(area(a, hn::MulAdd(a, a / (one + hn::Sqrt(hn::MulAdd(a, a, one))), a)), x);
}

template <class V>
HWY_INLINE V acosh(V x) {
  const V t = x - number<V>(1);
  return hn::IfThenElse(t < number<V>(0), hn::NaN(hn::DFromV<V>()),
                        area(x, t + hn::Sqrt(hn::MulAdd(t, t, t + t))));
}

template <class V>
HWY_INLINE V atanh(V x) {
  const V a = hn::Abs(x);
  return hn::CopySign(number<V>(0.5) * log1p((a + a) / (number<V>(1) - a)), x);
}

/// The angle of (run, rise), neither of which is negative. Equal ones are finite and not zero.
template <class V>
HWY_INLINE V angle(V rise, V run) {
  const auto is_steep = rise > run;
  const V t = hn::IfThenElse(is_steep, run, rise) / hn::IfThenElse(is_steep, rise, run), u = t * t;
  const V rest =
      is_single<V>
          ? polynomial(u, -0.333333317, 0.199997393, -0.142785687, 0.110337641, -0.0865688043, 0.0625016944,
                       -0.035871539, 0.0135077714, -0.00238699732)
          : series(u, std::array{-0.3333333333333333,    0.19999999999999554,   -0.14285714285648404,
                                 0.11111111107234799,    -0.09090908969557403,  0.07692305354678655,
                                 -0.06666636435777692,   0.05882074956371294,   -0.05261265735709454,
                                 0.04752086773576656,    -0.04308119655330471,  0.03872640214042631,
                                 -0.033750132001619707,  0.027567942297344637,  -0.02023870698639347,
                                 0.012756172907694256,   -0.00657568334415167,  0.002622977891906075,
                                 -0.0007518472526973774, 0.0001368724853148112, -1.1832505417555595e-05});
  const V gentle = hn::MulAdd(t * u, rest, t);
  return hn::IfThenElse(is_steep, number<V>(pi / 2) - gentle, gentle);
}

template <class V>
HWY_INLINE V atan2(V y, V x) {
  const V rise = hn::Abs(y), run = hn::Abs(x);
  const V tie = hn::IfThenZeroElse(rise == number<V>(0), number<V>(pi / 4));
  const V acute = hn::IfThenElse(rise == run, tie, angle(rise, run));
  return hn::CopySign(hn::IfThenElse(has_sign(x), number<V>(pi) - acute, acute), y);
}

/// asin x, or acos x. Beyond one half, acos x = 2 asin sqrt((1 - x) / 2).
template <bool Cosine, class V>
HWY_INLINE V arc(V x) {
  const V a = hn::Abs(x), half = number<V>(0.5), right = number<V>(pi / 2);
  const auto is_far = a > half;
  const V u = hn::IfThenElse(is_far, hn::NegMulAdd(a, half, half), a * a);
  const V s = hn::IfThenElse(is_far, hn::Sqrt(u), a);
  const V rest =
      is_single<V> ? polynomial(u, 0.166666724, 0.0749885507, 0.0450013801, 0.0265545422, 0.0380850236)
                   : series(u, std::array{0.1666666666666665, 0.07500000000020764, 0.044642857103423646,
                                          0.03038194736709848, 0.02237204763174451, 0.017355259955786323,
                                          0.01392965290232663, 0.011875494382636935, 0.007802949477353265,
                                          0.016035514349148967, -0.01074905033969804, 0.028169218060881573});
  const V small = hn::MulAdd(s * u, rest, s), twice = small + small;
  if constexpr (!Cosine) return hn::CopySign(hn::IfThenElse(is_far, right - twice, small), x);
  return hn::IfThenElse(is_far, hn::IfThenElse(x < half, number<V>(pi) - twice, twice),
                        right - hn::CopySign(small, x));
}

template <class V>
HWY_INLINE V tan(V x) {
  const V quarters = hn::MulAdd(x, number<V>(2 / pi), rounder<V>());
  const V r = less_half_turns(x, (quarters - rounder<V>()) * number<V>(0.5)), u = r * r;
  const V sine_rest =
      is_single<V> ? polynomial(u, -0.166666646, 0.0083327423, -0.000195866053)
                   : polynomial(u, -0.16666666666666666, 0.008333333333330887, -0.0001984126983666588,
                                2.755731605459391e-06, -2.5051121875169608e-08, 1.5917412836707387e-10);
  const V sine = hn::MulAdd(r * u, sine_rest, r);
  const V cosine = is_single<V> ? polynomial(u, 1, -0.5, 0.0416666504, -0.00138875759, 2.44620746e-05)
                                : polynomial(u, 1, -0.5, 0.04166666666666664, -0.0013888888888880567,
                                             2.4801587293531266e-05, -2.7557315510146373e-07,
                                             2.087587785361131e-09, -1.1367476269782768e-11);
  const auto is_odd = has_sign(parity(quarters));
  const V ratio = hn::IfThenElse(is_odd, hn::Neg(cosine), sine) / hn::IfThenElse(is_odd, sine, cosine);
  return hn::IfThenElse(x == number<V>(0), x, ratio);
}

/// In float64, the normal distribution's mass beyond `distance` is `ratio * bell`.
template <class V>
struct Tail {
  explicit HWY_INLINE Tail(V x) : distance(at_most(hn::Abs(x), number<V>(39))) {
    const V t = number<V>(1) / (distance + number<V>(5)), u = (distance - number<V>(5)) * t;
    V sum = series(
        u, std::array{0.1650203661703847, -0.06911863870631016, 0.020795066799883178, -0.0029933767705085422,
                      -0.0007978693984660701, 0.0005448990647731298, -5.937572800991586e-05,
                      -4.97628142705858e-05, 1.6681213742042063e-05, 3.9809021578680414e-06,
                      -2.76926709599743e-06, -3.366153681012471e-07, 4.331410356862585e-07,
                      4.2274993740065346e-08, -6.594221662477223e-08, -9.31356099432606e-09,
                      7.66307180076004e-09, 1.753048401408232e-09, -1.5877468827473365e-10});
    // Taken apart, the leading powers would cancel near zero.
    WEFT_UNROLL for (const double coefficient :
                     {-0.31353315667130455, 0.4953056159699764, -0.6653825028900567, 0.769193049750063}) sum =
        hn::MulAdd(sum, u, number<V>(coefficient));
    ratio = sum * t;
    // The rounding of the square would be magnified.
    const V half = distance * number<V>(-0.5), exponent = half * distance;
    bell = bounded_exp(exponent);
    bell = hn::MulAdd(bell, hn::MulSub(half, distance, exponent), bell);
  }
  V distance, ratio, bell;
};

template <class V>
HWY_INLINE V wide_erf(V x) {
  const V near =
      x * series(x * x, std::array{1.1283791670955126, -0.37612638903183543, 0.11283791670945006,
                                   -0.02686617064323777, 0.0052239776071164225, -0.0008548325975389692,
                                   0.00012055294904839707, -1.492473690741966e-05, 1.6447424703317362e-06,
                                   -1.6208483801871705e-07, 1.3720064546777683e-08, -7.795898827002138e-10});
  const Tail tail(x * number<V>(std::numbers::sqrt2));
  const V far = hn::NegMulAdd(tail.ratio + tail.ratio, tail.bell, number<V>(1));
  return hn::IfThenElse(hn::Abs(x) < number<V>(1), near, hn::CopySign(far, x));
}

template <class V>
HWY_INLINE V wide_gelu(V x) {
  const Tail tail(x);
  return hn::NegMulAdd(tail.distance * tail.ratio, tail.bell, at_least(x, number<V>(0)));
}

template <class V>
HWY_INLINE V wide_gelu_slope(V x) {
  const Tail tail(x);
  const V density = number<V>(std::numbers::inv_sqrtpi / std::numbers::sqrt2);
  const V below = hn::NegMulAdd(tail.distance, density, tail.ratio) * tail.bell;
  return hn::IfThenElse(x > number<V>(0), number<V>(1) - below, below);
}

/// a + b, whose rounding error goes to `lost`. Unless `a` is zero, it is the larger.
template <class V>
HWY_INLINE V add_keeping(V a, V b, V& lost) {
  const V sum = a + b;
  lost += (a - sum) + b;
  return sum;
}

/// Hides a product from the compiler, which would otherwise fuse it with the sums that measure its error.
template <class V>
HWY_INLINE V rounded_product(V a, V b) {
  return hn::MulAdd(a, b, number<V>(0));
}

/// The logarithm of a positive, finite number, as the result plus `low`: a power magnifies its error.
template <class V>
HWY_INLINE V long_log(V x, V& low) {
  V n;
  const V f = split_exponent(x, n), two = number<V>(2), third = number<V>(2. / 3);
  // As in `log`, but s and the term 2 s^3 / 3 keep their rounding errors.
  const V divisor = f + two, inverse = number<V>(1) / divisor, s = rounded_product(f, inverse);
  const V s_low = hn::NegMulAdd(s, f - (divisor - two), hn::NegMulAdd(s, divisor, f)) * inverse;
  const V u = s * s, cube = u * s, term = rounded_product(cube, third);
  const V cube_low = hn::MulAdd(hn::MulSub(s, s, u), s, hn::MulSub(u, s, cube));
  const V rest = is_single<V> ? polynomial(u, -1.98682149e-08, 0.400000151, 0.28562198, 0.230499643)
                              : polynomial(u, 3.700743415417188e-17, 0.4, 0.2857142857142938,
                                           0.2222222222164882, 0.1818181833699257, 0.15384594791762346,
                                           0.13334813971292214, 0.11705988156496179, 0.11725771221853913);
  V lost = hn::MulAdd(cube_low, third, hn::MulSub(cube, third, term));
  lost = hn::MulAdd(s_low, hn::MulAdd(u, two, two), hn::MulAdd(n, number<V>(ln2_low), lost));
  const V high = add_keeping(add_keeping(n * number<V>(ln2_high), s + s, lost), term, lost);
  low = number<V>(0);
  return add_keeping(high, hn::MulAdd(cube, rest, lost), low);
}

template <class V>
HWY_INLINE V pow(V x, V y) {
  const V a = hn::Abs(x), zero = number<V>(0), one = number<V>(1), limit = number<V>(largest_exponent<V>);
  const auto is_ordinary = hn::And(a > zero, a < number<V>(infinity));
  V low, n;
  const V logarithm =
      hn::IfThenElse(is_ordinary, long_log(a, low), hn::IfThenElse(a == zero, number<V>(-infinity), a));
  const V z = y * logarithm;
  const V z_low = hn::IfThenElseZero(hn::Abs(z) < limit, hn::MulAdd(y, low, hn::MulSub(y, logarithm, z)));
  const V fraction = reduced_expm1(at_least(at_most(z, limit), hn::Neg(limit)), n);
  V power = scale_up(hn::MulAdd(z_low, fraction + one, fraction) + one, n);
  const auto is_whole = hn::Floor(y) == y;
  power = hn::IfThenElse(hn::Or(hn::Or(y == zero, x == one), hn::And(a == one, is_whole)), one, power);
  const V half = y * number<V>(0.5);
  power = hn::IfThenElse(hn::And(is_whole, hn::Floor(half) < half), hn::CopySign(power, x), power);
  return hn::IfThenElse(hn::AndNot(is_whole, hn::And(is_ordinary, x < zero)), hn::NaN(hn::DFromV<V>()),
                        power);
}

/// The floor of a / b, or what it leaves. Exact for a finite divisor, if the quotient has a fraction's bit.
template <bool Remainder, class V>
HWY_INLINE V floored(V a, V b) {
  const V quotient = a / b, guess = hn::Floor(quotient), zero = number<V>(0);
  // The quotient may have rounded up to a whole number.
  const auto is_over = hn::NegMulAdd(guess, b, a) * hn::CopySign(number<V>(1), b) < zero;
  const V whole = guess - hn::IfThenElseZero(is_over, number<V>(1));
  return Remainder ? hn::CopySign(hn::NegMulAdd(whole, b, a), b) : whole;
}

/// For a normal or infinite `a`, and a number `b`.
template <class V>
HWY_INLINE V nextafter(V a, V b) {
  const hn::DFromV<V> d;
  const hn::RebindToSigned<decltype(d)> integers;
  const auto shrinks = hn::BitCast(integers, hn::VecFromMask(d, hn::Xor(a<b, a> number<V>(0))));
  return hn::IfThenElse(a == b, b,
                        hn::BitCast(d, hn::BitCast(integers, a) + (shrinks | hn::Set(integers, 1))));
}

}  // namespace weft::cpu::HWY_NAMESPACE::math
HWY_AFTER_NAMESPACE();

#endif
