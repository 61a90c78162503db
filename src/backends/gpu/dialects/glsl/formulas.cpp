#include "backends/gpu/dialects/glsl/formulas.hpp"

#include <array>

namespace weft::gpu {
namespace {

constexpr auto formulas = std::to_array<std::string_view>({
    "Word w_bits$(Real x) { return [:floatBitsToUint :: doubleBitsToUint64:](x); }",
    "Real w_real$(Word bits) { return [:as_float :: as_double:](bits); }",
    "Real w_inf$() { return w_real$([:0x7f800000u :: 0x7ffUL << 52:]); }",
    "Real w_nan$() { return w_real$([:0x7fc00000u :: 0xfffUL << 51:]); }",
    "bool w_signbit$(Real x) { return w_bits$(x) >> [:31 :: 63:] != 0; }",
    R"(Real w_copysign$(Real size, Real like) {
  const Word top = Word(1) << [:31 :: 63:];
  return w_real$(w_bits$(size) & ~top | w_bits$(like) & top);
})",
    // With AVX2, lavapipe's `trunc` and `roundEven` keep a double's fraction beyond 2^24, and lose -0.
    "Real w_trunc$(Real x) { return [:trunc(x) :: w_copysign$(floor(abs(x)), x):]; }",
    R"(Real w_round$(Real x) {
  [:return roundEven(x); :: const Real below = floor(abs(x)), rest = abs(x) - below;
  const bool goes_up = rest > 0.5@ || (rest == 0.5@ && below != 2 * floor(0.5@ * below));
  return w_copysign$(goes_up ? below + 1 : below, x);:]
})",
    "Real w_max$(Real a, Real b) { return a > b || isnan(a) ? a : b; }",
    "Real w_min$(Real a, Real b) { return a < b || isnan(a) ? a : b; }",
    "Real w_clamp$(Real x, Real limit) { return x > limit ? limit : x < -limit ? -limit : x; }",
    "Real w_chain$(Real a, Real b) { return mix(a * b, Real(0), a == 0); }",
    "Real w_scale$(Real a, Real b) { return mix(a * b, Real(0), a == 0 || b == 0); }",
    "Real w_relu$(Real x) { return mix(x, Real(0), x < 0); }",
    R"(Real w_nextafter$(Real a, Real b) {
  if (isnan(a) || isnan(b)) return a + b;
  if (w_bits$(a) == w_bits$(b) || (w_bits$(a) | w_bits$(b)) << 1 == 0) return b;
  if (w_bits$(a) << 1 == 0) return w_copysign$(w_real$(1), b);
  const bool grows = w_signbit$(a) == w_signbit$(b) && w_bits$(b) > w_bits$(a);
  return w_real$(grows ? w_bits$(a) + 1 : w_bits$(a) - 1);
})",
    R"(int w_to_int32$(Real x) {
  return isnan(x) ? 0 : x >= 2147483647.0@ ? 2147483647 : x <= -2147483648.0@ ? -2147483647 - 1 : int(x);
})",
    R"(Long w_to_int64$(Real x) {
  const Long most = 9223372036854775807L;
  return isnan(x) ? 0L : abs(x) < 9223372036854775808.0@ ? Long(x) : x > 0 ? most : -most - 1;
})",

    // A GPU's float32 quotients and roots are off by a few units, which one step of Newton's method removes.
    R"(Real w_div$(Real a, Real b) {
  if (divides_exactly) return a / b;
  [:const float shrink = abs(b) > 1e37 ? 0.015625 : 1.0, inverse = 1 / (b * shrink);
  precise float rough = a * shrink * inverse, rest = fma(-rough, b, a), fine = fma(rest * shrink, inverse, rough);
  return rest == 0 || isnan(fine) || isinf(fine) ? rough : fine; :: return a / b;:]
})",
    R"(Real w_sqrt$(Real x) {
  if (x < 0) return w_nan$();
  const Real rough = sqrt(x);
  if (divides_exactly) return rough;
  [:precise float fine = fma(fma(-rough, rough, x), 0.5 / rough, rough);
  return isnan(fine) || isinf(fine) ? rough : fine; :: return rough;:]
})",

    // x times 2^k, for twice the range of the exponents.
    R"(Real w_ldexp$(Real x, int k) {
  precise Real part = x * w_real$(Word((k >> 1) + [:127 :: 1023:]) << [:23 :: 52:]);
  precise Real whole = part * w_real$(Word(k - (k >> 1) + [:127 :: 1023:]) << [:23 :: 52:]);
  return whole;
})",
    // exp(x) = (1 + result) 2^k
    R"(Real w_exp_parts$(Real x, out int k) {
  const Real turns = roundEven(x * 1.4426950408889634@);
  precise Real r = x - turns * [:0.693115234375 :: 0.6931471803691238@:];
  r -= turns * [:3.1946184945309415e-5 :: 1.9082149292705877e-10@:];
  k = int(turns);
  return r + r * r * w_exp_series$(r);
})",
    R"(Real w_exp$(Real x) {
  int k;
  const Real part = w_exp_parts$(w_clamp$(x, [:110.0 :: 750.0@:]), k);
  return w_ldexp$(1 + part, k);
})",
    R"(Real w_expm1$(Real x) {
  int k;
  const Real part = w_exp_parts$(x < -40 ? -40.0@ : w_clamp$(x, [:110.0 :: 750.0@:]), k);
  const int low = k > 60 ? 60 : k;
  const Real power = w_ldexp$(1, low);
  precise Real result = part * power + (power - 1);
  return x == 0 ? x : w_ldexp$(result, k - low);
})",
    // log(x) = result + k log(2), for a finite x above 0
    R"(Real w_log_parts$(Real x, out int k) {
  const bool is_tiny = x < [:1.17549436e-38 :: 2.2250738585072014e-308@:];
  const Word root = w_bits$(0.70710678118654752@), one = w_bits$(1);
  const Word bits = w_bits$(is_tiny ? x * 18446744073709551616.0@ : x) + (one - root);
  k = int(bits >> [:23 :: 52:]) - [:127 :: 1023:] - (is_tiny ? 64 : 0);
  const Real f = w_real$((bits & (Word(1) << [:23 :: 52:]) - 1) + root) - 1, s = f / (2 + f);
  return f - s * (f - s * s * w_log_series$(s * s));
})",
    R"(Real w_log$(Real x) {
  int k;
  const Real part = w_log_parts$(x, k);
  precise Real result = k * [:0.693115234375 :: 0.6931471803691238@:] +
      (part + k * [:3.1946184945309415e-5 :: 1.9082149292705877e-10@:]);
  return x == 0 ? -w_inf$() : x < 0 ? w_nan$() : x < w_inf$() ? result : x;
})",
    R"(Real w_log1p$(Real x) {
  precise Real sum = 1 + x, lost = x - (sum - 1);
  const Real rough = w_log$(sum);
  return sum == 1 ? x : sum > 0 && sum < 1e30@ ? rough + lost / sum : rough;
})",
    // The exponent's share of y log(x) is kept exact, or a large power would lose most of its digits.
    R"(Real w_pow$(Real x, Real y) {
  if (y == 0 || x == 1) return 1;
  if (isnan(x) || isnan(y)) return x + y;
  const bool is_whole = y == floor(y), is_odd = is_whole && y * 0.5@ != floor(y * 0.5@);
  if (is_whole && y > 0 && y < 8) {
    const int n = int(y);
    const Real square = x * x;
    return (is_odd ? x : 1) * ((n & 2) != 0 ? square : 1) * (n > 3 ? square * square : 1);
  }
  const Real size = abs(x), unit = is_odd ? w_copysign$(1, x) : 1;
  if (size == 1 && is_whole) return unit;
  if (size == 0 || isinf(size) || isinf(y)) return unit * ((size > 1) == (y > 0) ? w_inf$() : 0);
  if (x < 0 && !is_whole) return w_nan$();
  int e, k;
  const Real part = w_log_parts$(size, e), estimate = y * (part + e * 0.69314718055994531@);
  if (abs(estimate) > [:110 :: 750:]) return unit * (estimate > 0 ? w_inf$() : 0);
  const Real high = w_real$(w_bits$(y) >> 12 << 12);
  precise Real whole = roundEven(high * e), fraction = (high * e - whole) + (y - high) * e;
  const Real result = 1 + w_exp_parts$(fraction * 0.69314718055994531@ + y * part, k);
  return unit * w_ldexp$(result, k + int(whole));
})",

    // 64 bits of 2/pi, the first of which is worth 2^(64 - first).
    R"(ULong w_two_over_pi$(int first) {
  const ULong digits[] = {0UL, 0xa2f9836e4e441529UL, 0xfc2757d1f534ddc0UL, 0xdb6295993c439041UL,
      0xfe5163abdebbc561UL[: :: , 0xb7246e3a424dd2e0UL, 0x06492eea09d1921cUL, 0xfe1deb1cb129a73eUL,
      0xe88235f52ebb4484UL, 0xe99c7026b45f7e41UL, 0x3991d639835339f4UL, 0x9c845f8bbdf9283bUL,
      0x1ff897ffde05980fUL, 0xef2f118b5a0a6d1fUL, 0x6d367ecf27cb09b7UL, 0x4f463f669e5fea2dUL,
      0x7527bac7ebe5f17bUL, 0x3d0739f78a5292eaUL, 0x6bfb5fb11f8d5d08UL:]};
  return digits[first - 1 >> 6] << (first - 1 & 63) | digits[(first - 1 >> 6) + 1] >> 1 >> (63 - (first - 1 & 63));
})",
    // x = result + quarter pi / 2, up to whole turns. A large x is multiplied by 2 / pi in fixed point.
    R"(Real w_quarters$(Real x, out int quarter) {
  const Real turns = w_round$(x * 0.63661977236758134@);
  precise Real r = x - turns * [:1.5703125 :: 1.5707963267341256@:];
  r -= turns * [:4.837512969970703e-4 :: 6.077100506303966e-11@:];
  r -= turns * [:7.549533620476723e-8 :: 2.0222662487111665e-21@:];
  r -= turns * [:2.563344151594519e-12 :: 8.4784276603689e-32@:];
  quarter = int(turns);
  if (abs(x) > [:4096 :: 1e6@:] && !isinf(x)) {
    const ULong bits = w_bits$(abs(x)), unit = 1UL << [:23 :: 52:], digits = bits & unit - 1 | unit;
    const int first = int(bits >> [:23 :: 52:]) - [:150 :: 1075:] + 63;
    const ULong lower = w_two_over_pi$(first + 64), low = digits * lower;
    const ULong high = digits * w_two_over_pi$(first) + w_high_product(digits, lower);
    r = (Real(Long(high << 2 | low >> 62)) + Real(Long(low << 2 >> 1)) * 1.0842021724855044e-19@) * 8.5153039502163873e-20@;
    quarter = int(high + (1UL << 61) >> 62) * (x < 0 ? -1 : 1);
    r = x < 0 ? -r : r;
  }
  return r;
})",
    R"(Real w_wave$(Real r, int quarter) {
  const Real z = r * r;
  const Real result = (quarter & 1) == 0 ? r + r * z * w_sin_series$(z) : 1 + z * w_cos_series$(z);
  return (quarter & 2) == 0 ? result : -result;
})",
    "Real w_sin$(Real x) { int quarter; const Real r = w_quarters$(x, quarter); return x == 0 ? x : "
    "w_wave$(r, quarter); }",
    "Real w_cos$(Real x) { int quarter; const Real r = w_quarters$(x, quarter); return w_wave$(r, quarter + "
    "1); }",
    R"(Real w_tan$(Real x) {
  int quarter;
  const Real r = w_quarters$(x, quarter);
  return x == 0 ? x : w_div$(w_wave$(r, quarter), w_wave$(r, quarter + 1));
})",
    R"(Real w_atan2$(Real y, Real x) {
  const bool is_steep = abs(y) > abs(x);
  const Real small = abs(is_steep ? x : y), large = abs(is_steep ? y : x);
  const Real slope = large == 0 ? small : small == large ? 1 : w_div$(small, large);
  const bool is_far = slope > 0.41421356@;
  const Real t = is_far ? w_div$(slope - 1, slope + 1) : slope;
  Real angle = t + t * t * t * w_atan_series$(t * t) + (is_far ? 0.78539816339744831@ : 0);
  if (is_steep) angle = 1.5707963267948966@ - angle;
  return w_copysign$(w_signbit$(x) ? 3.1415926535897932@ - angle : angle, y);
})",
    "Real w_atan$(Real x) { return w_atan2$(x, 1); }",
    "Real w_other_leg$(Real x) { precise Real square = (1 - x) * (1 + x); return w_sqrt$(square); }",
    "Real w_asin$(Real x) { return w_atan2$(x, w_other_leg$(x)); }",
    "Real w_acos$(Real x) { return w_atan2$(w_other_leg$(x), x); }",

    R"(Real w_cosh$(Real x) {
  int k;
  const Real part = 1 + w_exp_parts$(w_clamp$(abs(x), [:110.0 :: 750.0@:]), k);
  return w_ldexp$(part, k - 1) + w_ldexp$(w_div$(1, part), -k - 1);
})",
    R"(Real w_sinh$(Real x) {
  const Real t = w_expm1$(abs(x));
  return w_copysign$(abs(x) > 20 ? w_cosh$(x) : 0.5@ * (t + t / (t + 1)), x);
})",
    R"(Real w_tanh$(Real x) {
  int k;
  const Real part = w_exp_parts$(-w_clamp$(2 * abs(x), 40), k);
  const Real power = w_real$(Word(k + [:127 :: 1023:]) << [:23 :: 52:]);
  precise Real t = part * power + (power - 1);
  return w_copysign$(t == -1 ? t : t / (t + 2), x);
})",
    R"(Real w_asinh$(Real x) {
  const Real a = abs(x);
  const Real result = w_log1p$(a > 1e9@ ? a - 1 : a + a * a / (1 + sqrt(1 + a * a)));
  return w_copysign$(a > 1e9@ ? result + 0.69314718055994531@ : result, x);
})",
    R"(Real w_acosh$(Real x) {
  precise Real t = x - 1;
  const Real result = w_log1p$(x > 1e9@ ? t : t + w_sqrt$(t * (t + 2)));
  return x < 1 ? w_nan$() : x > 1e9@ ? result + 0.69314718055994531@ : result;
})",
    "Real w_atanh$(Real x) { return w_copysign$(0.5@ * w_log1p$(w_div$(2 * abs(x), 1 - abs(x))), x); }",

    // For an x that is not negative.
    R"(Real w_erfc$(Real x) {
  const Real a = w_clamp$(x, [:11.0 :: 28.0@:]), inverse = 1 / (a + 3);
  return w_exp$(-a * a) * inverse * w_erfc_series$((a - 3) * inverse);
})",
    "Real w_erf$(Real x) { return abs(x) < 0.75@ ? x * w_erf_series$(x * x) : w_copysign$(1 - "
    "w_erfc$(abs(x)), x); }",
    R"(Real w_cdf$(Real x) {
  const Real tail = 0.5@ * w_erfc$(abs(x) * 0.70710678118654752@);
  return x < 0 ? tail : 1 - tail;
})",
    "Real w_gelu$(Real x) { const Real p = w_cdf$(x); return p == 0 ? p : x * p; }",
    "Real w_gelu_slope$(Real x) { return w_cdf$(x) + w_scale$(x, 0.3989422804014327@ * w_exp$(-0.5@ * x * "
    "x)); }",
    "Real w_sigmoid$(Real x) { return w_div$(1, 1 + w_exp$(-x)); }",

    // C's fmod, by long division of the digits.
    R"(Real w_remainder$(Real a, Real b) {
  if (b == 0 || isnan(b) || !(abs(a) < w_inf$())) return w_nan$();
  if (abs(a) < abs(b)) return a;
  const ULong x = w_bits$(abs(a)), y = w_bits$(abs(b));
  const int high = max(int(x >> [:23 :: 52:]), 1), low = max(int(y >> [:23 :: 52:]), 1);
  const ULong divisor = y - (ULong(low - 1) << [:23 :: 52:]);
  ULong rest = (x - (ULong(high - 1) << [:23 :: 52:])) % divisor;
  for (int left = high - low; left > 0; left -= [:39 :: 10:]) rest = (rest << min(left, [:39 :: 10:])) % divisor;
  return w_copysign$(w_ldexp$(Real(Long(rest)), low - [:150 :: 1075:]), a);
})",
    R"(Real w_mod$(Real a, Real b) {
  const Real rest = w_remainder$(a, b);
  return rest == 0 ? w_copysign$(0, b) : (rest < 0) == (b < 0) ? rest : rest + b;
})",
    R"(Real w_floor_div$(Real a, Real b) {
  const Real plain = w_div$(a, b), rest = w_remainder$(a, b);
  const Real whole = w_round$(w_div$(a - rest, b)) - (rest != 0 && (rest < 0) != (b < 0) ? 1.0@ : 0.0@);
  return isnan(rest) ? plain : whole == 0 ? w_copysign$(0, plain) : whole;
})",
});

}  // namespace

std::span<const std::string_view> glsl_formulas() { return formulas; }

}  // namespace weft::gpu
