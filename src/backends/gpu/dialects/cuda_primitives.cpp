#include "backends/gpu/dialects/cuda_primitives.hpp"

#include <fmt/format.h>

#include "backends/gpu/dialects/dialect.hpp"
#include "core/type.hpp"

namespace weft::gpu {
namespace {

using ir::Op;

// F stands for a device function.
constexpr auto cuda_helpers = std::to_array<Helper>({
    {"Pack", "template <class T, int N> struct alignas(sizeof(T) * N) Pack { T at[N]; };"},
    {"TensorMap", "struct alignas(64) TensorMap { ULong words[16]; };"},
    {"least", "F Index least(Index a, Index b) { return a < b ? a : b; }"},
    {"both", "F bool both(bool a, bool b) { return a & b; }"},
    {"as_float", "#define as_float __uint_as_float"},
    {"as_double", "#define as_double __longlong_as_double"},
    {"fault_raised", "#define fault_raised() (fault->raised != 0)"},
    {"w_any_barrier", R"(F void w_any_barrier() {
#ifdef __CUDA_ARCH__
  asm volatile("bar.sync 0;" ::: "memory");
#else
  __syncthreads();
#endif
})"},
    {"w_take_ticket",
     "F void w_take_ticket(Long* count, int& ticket) { ticket = atomicAdd((int*)count, 1); }"},
    // Each word travels with its own flag, which saves a fence.
    {"w_publish", R"(template <class T> F void w_publish(Long* to, T value) {
  uint words[sizeof(T) / 4];
  memcpy(words, &value, sizeof(T));
  for (uint i = 0; i < sizeof(T) / 4; ++i) ((volatile ULong*)to)[i] = ULong(1) << 32 | words[i];
})"},
    {"w_collect", R"(template <class T> F void w_collect(const Long* from, T& value) {
  uint words[sizeof(T) / 4];
  for (uint flags = 0; flags == 0;) {
    flags = 1;
    for (uint i = 0; i < sizeof(T) / 4; ++i) {
      const ULong flagged = ((const volatile ULong*)from)[i];
      words[i] = uint(flagged);
      flags &= uint(flagged >> 32);
    }
  }
  memcpy(&value, words, sizeof(T));
})"},
    {"w_max", R"(template <class T> F T w_max(T a, T b) { return a > b || a != a ? a : b; }
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
template <> F float w_max(float a, float b) { asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b)); return a; }
#endif)"},
    {"w_min", R"(template <class T> F T w_min(T a, T b) { return a < b || a != a ? a : b; }
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
template <> F float w_min(float a, float b) { asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b)); return a; }
#endif)"},
    {"w_chain", "template <class T> F T w_chain(T a, T b) { return a == 0 ? T(0) : a * b; }"},
    {"w_scale", "template <class T> F T w_scale(T a, T b) { return a == 0 || b == 0 ? T(0) : a * b; }"},
    {"w_rough_exp", R"(F float w_rough_exp(float x) {
#ifdef __CUDA_ARCH__
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(x) : "f"(x * 1.44269504f));
  return x;
#else
  return exp2f(x * 1.44269504f);
#endif
})"},
    // The compiler's own quotient and root call a routine for zeros and tiny numbers, and that branch keeps a
    // thread from overlapping them. These round correctly too, but for 1 ulp where a dividend or a quotient
    // is under 2^-100.
    {"w_div<", R"(template <bool is_known> F float w_div(float a, float b) {
  const float size = fabsf(b), factor = size > 0x1p124f ? 0x1p-4f : size < 0x1p-48f ? 0x1p48f : 1.0f;
  a *= factor;
  b *= factor;
  float rough = 1 / b;
#ifdef __CUDA_ARCH__
  if (!is_known) asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(rough) : "f"(b));
#endif
  const float error = fmaf(-b, rough, 1.0f), inverse = error == error ? fmaf(error, rough, rough) : rough;
  const float quotient = a * inverse, rest = fmaf(-b, quotient, a);
  return fabsf(rest) > 0 && fabsf(quotient) <= 0x1.fffffep127f ? fmaf(rest, inverse, quotient) : quotient;
})"},
    {"w_sqrt(", R"(F float w_sqrt(float x) {
  const bool is_tiny = x < 0x1p-64f;
  const float scaled = is_tiny ? x * 0x1p64f : x;
  float inverse = 1 / sqrtf(scaled);
#ifdef __CUDA_ARCH__
  asm("rsqrt.approx.ftz.f32 %0, %1;" : "=f"(inverse) : "f"(scaled));
#endif
  const float rough = scaled * inverse, root = fmaf(fmaf(-rough, rough, scaled), 0.5f * inverse, rough);
  return x == 0 || x > 0x1.fffffep127f ? x : is_tiny ? root * 0x1p-32f : root;
})"},
    // Of x plus so many right angles. Adding 1.5 * 2^23 leaves the nearest number of those in the low bits.
    {"w_near_sin", R"(F float w_near_sin(int turns, float x) {
  const float shifted = fmaf(x, 0.636619772f, 12582912.0f), k = shifted - 12582912.0f;
  const float r = fmaf(k, 1.7150994e-15f, fmaf(k, 4.371139e-08f, fmaf(k, -1.57079637f, x))), s = r * r;
  turns += __float_as_int(shifted);
  const float sine = fmaf(r * s, fmaf(s, fmaf(s, -0.00019502145f, 0.00833206438f), -0.166666538f), r);
  const float cosine = fmaf(s, fmaf(s, fmaf(s, fmaf(s, 2.4418121e-05f, -0.00138871849f), 0.0416666418f), -0.5f), 1.0f);
  return __uint_as_float(__float_as_uint(turns & 1 ? cosine : (x == 0 ? x : sine)) ^ (turns & 2u) << 30);
})"},
    {"w_far_sin", "__device__ __noinline__ float w_far_sin(float x) { return sinf(x); }"},
    {"w_far_cos", "__device__ __noinline__ float w_far_cos(float x) { return cosf(x); }"},
    // An exact division has a branch, which keeps a thread from overlapping several sigmoids.
    {"w_sigmoid", R"(F double w_sigmoid(double x) { return 1 / (1 + exp(-x)); }
F float w_sigmoid(float x) {
#ifdef __CUDA_ARCH__
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(x) : "f"(1 + expf(-x)));
  return x;
#else
  return 1 / (1 + expf(-x));
#endif
})"},
    // As on the CPU: the tails' logarithms are smooth enough for one polynomial, and count as 0 from 6.2 on.
    {"w_fading", R"(F float w_fading(float distance, float factor, float exponent) {
#ifdef __CUDA_ARCH__
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(exponent));
#else
  exponent = exp2f(exponent);
#endif
  return distance >= 6.2f ? 0.0f : factor * exponent;
})"},
    {"w_gelu(", R"(F float w_gelu(float x) {
  const float a = fabsf(x);
  const float high = -0.000436683949f + a * (-6.88681452e-05f + a * (1.59071639e-05f + a * -9.62292935e-07f));
  const float exponent = -1.0f + a * (-1.15111853f + a * (-0.459099752f + a * (-0.0528039752f + a * (0.00747985841f + a * high))));
  return fmaxf(x, 0.0f) - w_fading(a, a, exponent);
}
F double w_gelu(double x) {
  const double p = normcdf(x);
  return p == 0 ? 0.0 : x * p;
})"},
    {"w_gelu_slope", R"(F float w_gelu_slope(float x) {
  const float a = fabsf(x);
  const float high = -0.00313096147f + a * (0.000453589773f + a * (-3.98276166e-05f + a * 1.56304434e-06f));
  const float exponent = -0.588404634f + a * (-0.383195875f + a * (-0.56061568f + a * (-0.0550269898f + a * (0.0150631799f + a * high))));
  const float below = w_fading(a, 0.7517915247f - a, exponent);
  return x > 0 ? 1 - below : below;
}
F double w_gelu_slope(double x) { return normcdf(x) + w_scale(x, 0.3989422804014327 * exp(-0.5 * x * x)); })"},
    {"w_real_mod", R"(F double w_real_mod(double a, double b) {
  const double rest = fmod(a, b);
  return rest == 0 ? copysign(0.0, b) : (rest < 0) != (b < 0) ? rest + b : rest;
})"},
    {"w_real_floor_div", R"(F double w_real_floor_div(double a, double b) {
  if (b == 0 || a - a != 0) return a / b;
  const double rest = fmod(a, b);
  const double whole = rint((a - rest) / b) - (rest != 0 && (rest < 0) != (b < 0) ? 1 : 0);
  return whole == 0 ? copysign(0.0, a / b) : whole;
})"},
    {"w_floor_div", R"(template <class T> F T w_floor_div(T a, T b) {
  if (b == 0 || (long long)b == -1) return (T)((unsigned long long)a * b);
  return a / b - (a % b != 0 && (a < 0) != (b < 0));
})"},
    {"w_mod", R"(template <class T> F T w_mod(T a, T b) {
  if (b == 0 || (long long)b == -1) return 0;
  const T rest = a % b;
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
})"},
    {"w_pow", R"(F long long w_pow(long long base, long long exponent) {
  if (exponent < 0) return base == 1 || base == -1 ? (exponent & 1 ? base : 1) : 0;
  unsigned long long result = 1;
  for (unsigned long long square = base; exponent != 0; exponent >>= 1, square *= square) {
    if (exponent & 1) result *= square;
  }
  return result;
})"},
    {"w_to_int32", R"(template <class T> F int w_to_int32(T x) {
  return x != x ? 0 : x >= T(2147483647) ? 2147483647 : x <= T(-2147483648.0) ? -2147483647 - 1 : (int)x;
})"},
    {"w_to_int64", R"(template <class T> F long long w_to_int64(T x) {
  const long long most = 9223372036854775807LL;
  return x != x ? 0 : x >= T(most) ? most : x <= -T(most) ? -most - 1 : (long long)x;
})"},
    {"w_random", R"(F long long w_random(unsigned long long key, unsigned long long counter) {
  unsigned low = (unsigned)counter, high = (unsigned)((counter ^ key) >> 32);
#pragma unroll
  for (unsigned round = 0; round < 10; ++round) {
    const unsigned next = __umulhi(0xd256d193u, low) ^ ((unsigned)key + round * 0x9e3779b9u) ^ high;
    high = 0xd256d193u * low;
    low = next;
  }
  return (long long)((unsigned long long)high << 32 | low);
})"},
    {"w_check",
     R"(F long long w_check(long long value, long long low, long long size, Fault* fault, int* stopped) {
  if (value >= low && value < size) return value < 0 ? value + size : value;
  if (atomicCAS(&fault->raised, 0ULL, 1ULL) == 0) {
    fault->value = value;
    fault->size = size;
    if (stopped != nullptr) *stopped = 1;
  }
  return 0;
})"},
    {"w_from_float16", R"(F float w_from_float16(unsigned short bits) {
#ifdef __CUDA_ARCH__
  float x;
  asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
  return x;
#endif
  const unsigned sign = (bits & 0x8000u) << 16, size = bits & 0x7fffu;
  if (size < 0x400) return __uint_as_float(sign | __float_as_uint(size * 5.9604644775390625e-8f));
  return __uint_as_float(sign | ((size << 13) + (size >= 0x7c00 ? 0x70000000 : 0x38000000)));
})"},
    {"w_to_float16", R"(F unsigned short w_to_float16(float x) {
#ifdef __CUDA_ARCH__
  unsigned short half;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half) : "f"(x));
  return half;
#endif
  const unsigned sign = (__float_as_uint(x) >> 16) & 0x8000, size = __float_as_uint(x) & 0x7fffffff;
  if (size >= 0x477ff000) return sign | (size > 0x7f800000 ? 0x7e00 : 0x7c00);
  if (size < 0x38800000) return sign | (__float_as_uint(fabsf(x) + 0.5f) - 0x3f000000);
  return sign | ((size - 0x38000000 + 0xfff + ((size >> 13) & 1)) >> 13);
})"},
    {"w_from_bfloat16",
     "F float w_from_bfloat16(unsigned short bits) { return __uint_as_float((unsigned)bits << 16); }"},
    {"w_round_bfloat16", R"(F float w_round_bfloat16(float x) {
  unsigned bits = __float_as_uint(x);
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(bits) : "f"(x), "f"(0.0f));
  return __uint_as_float(bits);
#endif
  return __uint_as_float((x != x ? bits | 0x400000 : bits + 0x7fff + ((bits >> 16) & 1)) & 0xffff0000u);
})"},
    {"w_to_bfloat16",
     "F unsigned short w_to_bfloat16(float x) { return __float_as_uint(w_round_bfloat16(x)) >> 16; }"},
    // One instruction rounds two values.
    {"w_pack_float16", R"(template <int N> F Pack<unsigned short, N> w_pack_float16(const float (&x)[N]) {
  union { Pack<unsigned short, N> halves; unsigned pairs[N / 2]; } both;
#pragma unroll
  for (int i = 0; i < N; i += 2) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(both.pairs[i / 2]) : "f"(x[i + 1]), "f"(x[i]));
#else
    both.pairs[i / 2] = w_to_float16(x[i]) | (unsigned)w_to_float16(x[i + 1]) << 16;
#endif
  }
  return both.halves;
})"},
    {"w_pack_bfloat16", R"(template <int N> F Pack<unsigned short, N> w_pack_bfloat16(const float (&x)[N]) {
  union { Pack<unsigned short, N> halves; unsigned pairs[N / 2]; } both;
#pragma unroll
  for (int i = 0; i < N; i += 2) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(both.pairs[i / 2]) : "f"(x[i + 1]), "f"(x[i]));
#else
    both.pairs[i / 2] = w_to_bfloat16(x[i]) | (unsigned)w_to_bfloat16(x[i + 1]) << 16;
#endif
  }
  return both.halves;
})"},
});

std::string cast_text(DType from, DType to, const std::string& a) {
  if (to == bool_) return a + " != 0";
  if (!is_floating(from) || is_floating(to)) return fmt::format("({}){}", value_type(to), a);
  return fmt::format("({})w_to_int{}({})", value_type(to), to == int64 ? 64 : 32, a);
}

std::string real_text(Op op, DType dtype, const std::string& a, const std::string& b) {
  const std::string_view suffix = dtype == float32 ? "f" : "";
  switch (op) {
    case Op::neg: return "-" + a;
    case Op::abs: return fmt::format("fabs{}({})", suffix, a);
    case Op::round: return fmt::format("rint{}({})", suffix, a);
    case Op::relu: return fmt::format("{0} < 0 ? 0 : {0}", a);
    case Op::sigmoid:
    case Op::gelu:
    case Op::gelu_slope: return fmt::format("w_{}({})", name(op), a);
    case Op::add: return a + " + " + b;
    case Op::sub: return a + " - " + b;
    case Op::mul: return a + " * " + b;
    case Op::div:
      // The inverse of a literal is folded.
      return dtype == float32 ? fmt::format("w_div<{}>({}, {})", b.ends_with("f)"), a, b) : a + " / " + b;
    case Op::sqrt: return fmt::format("{}({})", dtype == float32 ? "w_sqrt" : "sqrt", a);
    case Op::chain: return fmt::format("w_chain({}, {})", a, b);
    case Op::scale: return fmt::format("w_scale({}, {})", a, b);
    case Op::floor_div:
    case Op::mod: return fmt::format("w_real_{}({}, {})", name(op), a, b);
    default: return fmt::format("{}{}({}{})", name(op), suffix, a, b.empty() ? "" : ", " + b);
  }
}

std::string integer_text(Op op, DType dtype, const std::string& a, const std::string& b) {
  // Unsigned arithmetic wraps.
  const std::string bits = (dtype == int64 ? "(unsigned long long)" : "(unsigned)") + a;
  const int64_t width = 8 * itemsize(dtype);
  switch (op) {
    case Op::neg: return "0 - " + bits;
    case Op::abs: return fmt::format("{0} < 0 ? 0 - {1} : {1}", a, bits);
    case Op::bit_not: return (dtype == bool_ ? "!" : "~") + a;
    case Op::add: return bits + " + " + b;
    case Op::sub: return bits + " - " + b;
    case Op::mul: return bits + " * " + b;
    case Op::bit_and: return a + " & " + b;
    case Op::bit_or: return a + " | " + b;
    case Op::bit_xor: return a + " ^ " + b;
    case Op::shift_left: return fmt::format("(unsigned long long){0} < {1} ? {2} << {0} : 0", b, width, bits);
    case Op::shift_right:
      return fmt::format("(unsigned long long){0} < {1} ? {2} >> {0} : -({2} < 0)", b, width, a);
    case Op::check_index: return fmt::format("w_check({0}, -{1}, {1}, fault, stopped)", a, b);
    case Op::check_label: return fmt::format("w_check({}, 0, {}, fault, stopped)", a, b);
    default: return fmt::format("w_{}({}, {})", name(op), a, b);
  }
}

}  // namespace

std::string cuda_primitive(Op op, DType from, DType to, const std::array<std::string, 3>& arguments) {
  const auto& [a, b, c] = arguments;
  switch (op) {
    case Op::cast: return cast_text(from, to, a);
    case Op::round_float16: return cuda_widened(float16, cuda_narrowed(float16, a));
    case Op::round_bfloat16: return fmt::format("w_round_bfloat16({})", a);
    case Op::bits:
      return fmt::format("{}({})", from == float32 ? "__float_as_int" : "__double_as_longlong", a);
    case Op::after: return a;
    case Op::select: return fmt::format("{} ? {} : {}", a, b, c);
    case Op::eq: return a + " == " + b;
    case Op::ne: return a + " != " + b;
    case Op::lt: return a + " < " + b;
    case Op::le: return a + " <= " + b;
    case Op::max:
    case Op::min: return fmt::format("w_{}<{}>({}, {})", name(op), value_type(to), a, b);
    default: return is_floating(from) ? real_text(op, from, a, b) : integer_text(op, from, a, b);
  }
}

std::string cuda_widened(DType dtype, const std::string& stored) {
  if (dtype == bool_) return fmt::format("({} != 0)", stored);
  return is_half(dtype) ? fmt::format("w_from_{}({})", to_string(dtype), stored) : stored;
}

std::string cuda_narrowed(DType dtype, const std::string& value) {
  return is_half(dtype) ? fmt::format("w_to_{}({})", to_string(dtype), value) : value;
}

std::string cuda_prelude(const std::string& body) {
  return "#define F __device__ __forceinline__\n"
         "typedef unsigned char Byte;\ntypedef unsigned uint;\n"
         "typedef long long Long;\ntypedef unsigned long long ULong;\n"
         "struct Fault { ULong raised; Long value, size; };\n" +
         helpers_for(cuda_helpers, body);
}

}  // namespace weft::gpu
