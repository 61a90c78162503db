#include "backends/gpu/dialects/glsl/soft_float64.hpp"

namespace weft::gpu {

// A parameter that is const is passed by value, which is how vulkan::with_soft_float64 calls them.
std::string_view soft_float64_functions() {
  return R"(#define SIGN (1UL << 63)
#define INFINITE (0x7ffUL << 52)
#define NOT_A_NUMBER (0xfffUL << 51)
#define ONE (0x3ffUL << 52)
// The bits of digits * 2^power in a format. The lowest digit may stand for all that were lost below it.
ULong soft_rounded(ULong digits, int power, int fraction, int bias) {
  const int zeros = w_leading_zeros(digits) & 63, field = power - zeros + 63 + bias;
  const int drop = 63 - fraction + max(1 - field, 0);
  if (digits == 0 || drop > 64) return 0;
  if (field > 2 * bias) return ULong(2 * bias + 1) << fraction;
  const ULong kept = digits << zeros >> 1 >> (drop - 1), lost = digits << zeros << (64 - drop);
  return (ULong(max(field - 1, 0)) << fraction) + kept + ULong((lost | kept & 1) > SIGN);
}
// A finite size as digits * 2^power, where the highest digit is worth 2^52.
ULong soft_digits(ULong size, out int power) {
  const int field = max(int(size >> 52), 1);
  const ULong digits = size - (ULong(field - 1) << 52);
  const int shift = w_leading_zeros(digits) - 11;
  power = field - 1075 - shift;
  return digits << shift;
}
bool soft_is_nan(const ULong a) { return (a & ~SIGN) > INFINITE; }
bool soft_is_inf(const ULong a) { return (a & ~SIGN) == INFINITE; }
Long soft_rank(ULong a) { return a >= SIGN ? -Long(a & ~SIGN) : Long(a); }
bool soft_less(const ULong a, const ULong b) { return soft_rank(a) < soft_rank(b) && !soft_is_nan(a) && !soft_is_nan(b); }
bool soft_equal(const ULong a, const ULong b) { return soft_rank(a) == soft_rank(b) && !soft_is_nan(a); }
bool soft_unequal(const ULong a, const ULong b) { return !soft_equal(a, b); }
bool soft_greater(const ULong a, const ULong b) { return soft_less(b, a); }
bool soft_at_most(const ULong a, const ULong b) { return soft_less(a, b) || soft_equal(a, b); }
bool soft_at_least(const ULong a, const ULong b) { return soft_at_most(b, a); }
ULong soft_negate(const ULong a) { return a ^ SIGN; }
ULong soft_abs(const ULong a) { return a & ~SIGN; }
ULong soft_add(const ULong a, const ULong b) {
  const bool swaps = (a & ~SIGN) < (b & ~SIGN), opposed = (a ^ b) >= SIGN;
  const ULong large = swaps ? b : a, small = (swaps ? a : b) & ~SIGN;
  if ((large & ~SIGN) >= INFINITE) return opposed && small == INFINITE ? NOT_A_NUMBER : large;
  int high, low;
  const ULong x = soft_digits(large & ~SIGN, high) << 10, y = soft_digits(small, low) << 10;
  const int shift = min(high - low, 63);
  const ULong aligned = y >> shift | ULong(y >> shift << shift != y), sum = opposed ? x - aligned : x + aligned;
  return sum == 0 ? a & b & SIGN : large & SIGN | soft_rounded(sum, high - 10, 52, 1023);
}
ULong soft_subtract(const ULong a, const ULong b) { return soft_add(a, b ^ SIGN); }
ULong soft_multiply(const ULong a, const ULong b) {
  const ULong top = (a ^ b) & SIGN, u = a & ~SIGN, v = b & ~SIGN;
  if (u >= INFINITE || v >= INFINITE) return u == 0 || v == 0 ? NOT_A_NUMBER : top | (u > v ? u : v);
  int p, q;
  const ULong x = soft_digits(u, p) << 11, y = soft_digits(v, q) << 11;
  return top | soft_rounded(w_high_product(x, y) | ULong(x * y != 0), p + q + 42, 52, 1023);
}
ULong soft_divide(const ULong a, const ULong b) {
  const ULong top = (a ^ b) & SIGN, u = a & ~SIGN, v = b & ~SIGN;
  if (u > INFINITE || v > INFINITE || u == v && (u == 0 || u == INFINITE)) return NOT_A_NUMBER;
  if (u == INFINITE || v == 0) return top | INFINITE;
  if (v == INFINITE) return top;
  int p, q;
  ULong rest = soft_digits(u, p), quotient = 0;
  const ULong divisor = soft_digits(v, q);
  [[dont_unroll]] for (int i = 0; i < 57; ++i) {
    const bool fits = rest >= divisor;
    quotient = quotient << 1 | ULong(fits);
    rest = (fits ? rest - divisor : rest) << 1;
  }
  return top | soft_rounded(quotient | ULong(rest != 0), p - q - 56, 52, 1023);
}
ULong soft_sqrt(const ULong a) {
  if (a << 1 == 0 || a >= INFINITE) return a > SIGN ? NOT_A_NUMBER : a;
  int power;
  ULong digits = soft_digits(a, power), root = 0, rest = 0;
  digits <<= 10 + (power & 1);
  [[dont_unroll]] for (int i = 0; i < 56; ++i, digits <<= 2) {
    rest = rest << 2 | digits >> 62;
    const bool fits = rest > root << 2;
    if (fits) rest -= root << 2 | 1;
    root = root << 1 | ULong(fits);
  }
  return soft_rounded(root | ULong(rest != 0), (power >> 1) - 29, 52, 1023);
}
ULong soft_trunc(const ULong a) {
  const int fraction = 1075 - int(a << 1 >> 53);
  return fraction > 52 ? a & SIGN : a >> max(fraction, 0) << max(fraction, 0);
}
ULong soft_floor(const ULong a) {
  const ULong whole = soft_trunc(a);
  return whole != a && a >= SIGN ? soft_subtract(whole, ONE) : whole;
}
ULong soft_ceil(const ULong a) { return soft_floor(a ^ SIGN) ^ SIGN; }
ULong soft_round(const ULong a) {
  const int fraction = 1075 - int(a << 1 >> 53);
  if (fraction > 52) return a & SIGN | ((a & ~SIGN) > 0x3feUL << 52 ? ONE : 0UL);
  return fraction <= 0 ? a : a + (1UL << fraction - 1) - 1 + (a >> fraction & 1) >> fraction << fraction;
}
ULong soft_from_unsigned(const ULong a) { return soft_rounded(a, 0, 52, 1023); }
ULong soft_from_signed(const ULong a) { return a & SIGN | soft_from_unsigned(a >= SIGN ? 0 - a : a); }
ULong soft_to_integer(const ULong a) {
  int power;
  const ULong digits = soft_digits(a & ~SIGN, power);
  const ULong size = power < 0 ? digits >> min(-power, 63) : digits << min(power, 63);
  return a >= SIGN ? 0 - size : size;
}
ULong soft_from_float(const float x) {
  const ULong bits = floatBitsToUint(x), size = bits & 0x7fffffff;
  const int field = max(int(size >> 23), 1);
  const ULong digits = size - (ULong(field - 1) << 23);
  return bits >> 31 << 63 | (field == 255 ? INFINITE | size << 29 : soft_rounded(digits, field - 150, 52, 1023));
}
float soft_to_float(const ULong a) {
  int power;
  const ULong digits = soft_digits(a & ~SIGN, power);
  return as_float(a >> 63 << 31 | (soft_is_nan(a) ? 0x7fc00000UL : soft_rounded(digits, power, 23, 127)));
}
)";
}

}  // namespace weft::gpu
