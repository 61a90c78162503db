#include "backends/gpu/dialects/glsl/primitives.hpp"

#include <fmt/format.h>

#include "backends/gpu/dialects/dialect.hpp"

namespace weft::gpu {
namespace {

using ir::Op;

constexpr auto plain_helpers = std::to_array<Helper>({
    {"least", "Index least(Index a, Index b) { return a < b ? a : b; }"},
    {"both", "bool both(bool a, bool b) { return a && b; }"},
    {"fault_raised", "bool fault_raised() { return Fault(given.fault).raised != 0; }"},
    {"w_load4", "uint w_load4(int at) { return weft_shared[at]; }"},
    {"w_load8", "uvec2 w_load8(int at) { return uvec2(w_load4(at), w_load4(at + 1)); }"},
    {"w_load16", "uvec4 w_load16(int at) { return uvec4(w_load8(at), w_load8(at + 2)); }"},
    {"w_store4", "void w_store4(int at, uint bits) { weft_shared[at] = bits; }"},
    {"w_store8", "void w_store8(int at, uvec2 bits) { w_store4(at, bits.x); w_store4(at + 1, bits.y); }"},
    {"w_store16", "void w_store16(int at, uvec4 bits) { w_store8(at, bits.xy); w_store8(at + 2, bits.zw); }"},
    // Other threads may be writing the rest of the word.
    {"w_store_bits", R"(void w_store_bits(int at, int first, int count, uint bits) {
  atomicAnd(weft_shared[at], ~(((1u << count) - 1) << first));
  atomicOr(weft_shared[at], bits << first);
})"},
    {"w_high_product", R"(ULong w_high_product(ULong a, ULong b) {
  const ULong a0 = uint(a), a1 = a >> 32, b0 = uint(b), b1 = b >> 32;
  const ULong middle = a1 * b0 + (a0 * b0 >> 32);
  return a1 * b1 + (middle >> 32) + (a0 * b1 + uint(middle) >> 32);
})"},
    {"w_leading_zeros", R"(int w_leading_zeros(ULong x) {
  return x >> 32 != 0 ? 31 - findMSB(uint(x >> 32)) : 63 - findMSB(uint(x));
})"},
    // Mesa 22.3 gives the wrong order for a widened int and a 64-bit constant.
    {"w_less", R"(bool w_less(int a, int b) { return a < b; }
bool w_less(Long a, Long b) { return (ULong(a) ^ 1UL << 63) < (ULong(b) ^ 1UL << 63); })"},
    // GLSL leaves the remainder of negative numbers undefined.
    {"w_floor_div(", R"(#define FLOOR_DIV(T, U) T w_floor_div(T a, T b) { \
  if (b == 0 || b == -1) return T(U(a) * U(b)); \
  const T whole = a / b; \
  return whole - T(whole * b != a && w_less(a, T(0)) != w_less(b, T(0))); \
}
FLOOR_DIV(int, uint)
FLOOR_DIV(Long, ULong))"},
    {"w_mod(",
     R"(#define MOD(T, U) T w_mod(T a, T b) { return b == 0 ? b : T(U(a) - U(w_floor_div(a, b)) * U(b)); }
MOD(int, uint)
MOD(Long, ULong))"},
    {"w_pow(", R"(Long w_pow(Long base, Long exponent) {
  ULong result = ULong(!w_less(exponent, 0L) || base == 1 || base == -1), square = ULong(base);
  for (ULong left = ULong(exponent); left != 0; left >>= 1, square *= square) {
    if ((left & 1) != 0) result *= square;
  }
  return Long(result);
})"},
    {"w_random", R"(Long w_random(Long key, Long counter) {
  uvec2 state = uvec2(uint(counter), uint((counter ^ key) >> 32)), product;
  [[unroll]] for (uint turn = 0; turn < 10; ++turn) {
    umulExtended(0xd256d193u, state.x, product.x, product.y);
    state = uvec2(product.x ^ (uint(key) + turn * 0x9e3779b9u) ^ state.y, product.y);
  }
  return Long(packUint2x32(state));
})"},
    {"w_check", R"(Long w_check(Long value, Long low, Long size) {
  if (!w_less(value, low) && w_less(value, size)) return w_less(value, 0L) ? value + size : value;
  Fault fault = Fault(given.fault);
  if (atomicOr(fault.raised, 1u) == 0) {
    fault.value = value;
    fault.size = size;
#ifdef PERSISTENT
    weft_shared[stopped] = 1;
#endif
  }
  return 0;
})"},
    // GLSL's own conversions may flush denormals, and round in any direction.
    {"w_from_float16", R"(float w_from_float16(uint bits) {
  const uint size = bits & 0x7fffu, small = floatBitsToUint(float(size) * 5.9604644775390625e-8);
  const uint large = (size << 13) + (size < 0x7c00u ? 0x38000000u : 0x70000000u);
  return as_float((size < 0x400u ? small : large) | (bits & 0x8000u) << 16);
})"},
    {"w_to_float16", R"(uint w_to_float16(float x) {
  const uint bits = floatBitsToUint(x), size = bits & 0x7fffffffu;
  const uint normal = min((size - 0x37fff001u + (size >> 13 & 1u)) >> 13, isnan(x) ? 0x7e00u : 0x7c00u);
  return (size < 0x38800000u ? uint(roundEven(abs(x) * 16777216.0)) : normal) | (bits >> 16 & 0x8000u);
})"},
    {"w_from_bfloat16", "float w_from_bfloat16(uint bits) { return as_float(bits << 16); }"},
    {"w_to_bfloat16", R"(uint w_to_bfloat16(float x) {
  const uint bits = floatBitsToUint(x);
  return (isnan(x) ? bits | 0x400000u : bits + 0x7fffu + (bits >> 16 & 1u)) >> 16;
})"},
});

std::string_view suffix_of(DType dtype) { return dtype == float64 ? "_d" : "_f"; }

std::string glsl_cast(DType from, DType to, const std::string& a) {
  if (from == to) return a;
  if (to == bool_) return a + " != 0";
  if (!is_floating(from) || is_floating(to)) return fmt::format("{}({})", value_type(to), a);
  return fmt::format("{}(w_to_int{}{}({}))", value_type(to), to == int64 ? 64 : 32, suffix_of(from), a);
}

// Lavapipe folds a product or quotient with a literal zero, and so loses NaN and infinities.
std::string unless_zero(DType dtype, const std::string& x) {
  return x.starts_with("(0.0") ? fmt::format("{}(given.repeats >> 31)", value_type(dtype)) : x;
}

std::string on_reals(Op op, DType dtype, const std::string& a, const std::string& b) {
  switch (op) {
    case Op::neg: return "-" + a;
    case Op::abs:
    case Op::floor:
    case Op::ceil: return fmt::format("{}({})", name(op), a);
    case Op::add: return a + " + " + b;
    case Op::sub: return a + " - " + b;
    case Op::mul: return unless_zero(dtype, a) + " * " + unless_zero(dtype, b);
    case Op::div:
      return fmt::format("w_div{}({}, {})", suffix_of(dtype), unless_zero(dtype, a), unless_zero(dtype, b));
    default: return fmt::format("w_{}{}({}{})", name(op), suffix_of(dtype), a, b.empty() ? "" : ", " + b);
  }
}

std::string on_bools(Op op, const std::string& a, const std::string& b) {
  switch (op) {
    case Op::bit_not: return "!" + a;
    case Op::min:
    case Op::bit_and: return a + " && " + b;
    case Op::bit_xor: return a + " != " + b;
    default: return a + " || " + b;
  }
}

// A Byte is worked on as an int, and what may overflow as unsigned.
std::string on_integers(Op op, DType dtype, const std::string& first, const std::string& second) {
  const auto widened = [&](const std::string& x) { return dtype == uint8 ? fmt::format("int({})", x) : x; };
  const std::string a = widened(first), b = widened(second);
  const std::string_view natural = dtype == int64 ? "ULong" : "uint";
  const auto wrapping = [&](char sign) { return fmt::format("{0}({1}) {2} {0}({3})", natural, a, sign, b); };
  const std::string stays = fmt::format("{}({}) < {}", natural, b, 8 * itemsize(dtype));
  switch (op) {
    case Op::neg: return fmt::format("0 - {}({})", natural, a);
    case Op::abs: return fmt::format("w_less({1}, 0) ? 0 - {0}({1}) : {0}({1})", natural, a);
    case Op::bit_not: return "~" + a;
    case Op::add: return wrapping('+');
    case Op::sub: return wrapping('-');
    case Op::mul: return wrapping('*');
    case Op::bit_and: return wrapping('&');
    case Op::bit_or: return wrapping('|');
    case Op::bit_xor: return wrapping('^');
    case Op::max: return fmt::format("w_less({1}, {0}) ? {0} : {1}", a, b);
    case Op::min: return fmt::format("w_less({0}, {1}) ? {0} : {1}", a, b);
    case Op::shift_left: return fmt::format("{0} ? {1}({2}) << int({3}) : {1}(0)", stays, natural, a, b);
    case Op::shift_right:
      return fmt::format("{} >> ({} ? int({}) : {})", a, stays, b, dtype == int64 ? 63 : 31);
    case Op::check_index: return fmt::format("w_check({0}, -{1}, {1})", a, b);
    case Op::check_label: return fmt::format("w_check({}, 0, {})", a, b);
    default: return fmt::format("w_{}({}, {})", name(op), a, b);
  }
}

}  // namespace

std::string glsl_primitive(Op op, DType from, DType to, const std::array<std::string, 3>& arguments) {
  const auto& [a, b, c] = arguments;
  if (from == int64 && op == Op::lt) return fmt::format("w_less({}, {})", a, b);
  if (from == int64 && op == Op::le) return fmt::format("!w_less({}, {})", b, a);
  if (is_comparison(op)) {
    constexpr std::array<std::string_view, 4> signs{"==", "!=", "<", "<="};
    return fmt::format("{0}({1}) {2} {0}({3})", from == bool_ || from == uint8 ? "int" : "", a,
                       signs.at(static_cast<int>(op) - static_cast<int>(Op::eq)), b);
  }
  if (op == Op::cast) return glsl_cast(from, to, a);
  if (op == Op::round_float16 || op == Op::round_bfloat16)
    return fmt::format("w_from_{0}(w_to_{0}({1}))", op == Op::round_float16 ? "float16" : "bfloat16", a);
  if (op == Op::bits)
    return fmt::format("{}({}({}))", value_type(to),
                       from == float32 ? "floatBitsToUint" : "doubleBitsToUint64", a);
  if (op == Op::after) return a;
  if (op == Op::select) return fmt::format("{} ? {} : {}", a, b, c);
  if (is_floating(from)) return on_reals(op, from, a, b);
  return from == bool_ ? on_bools(op, a, b)
                       : fmt::format("{}({})", value_type(to), on_integers(op, from, a, b));
}

std::string glsl_helpers_for(const std::string& text) { return helpers_for(plain_helpers, text); }

}  // namespace weft::gpu
