// The part of CUDA C++ that generated kernels use, for the host's compiler. A standard header would take
// longer to compile than the kernel.
#pragma once

#include "interface.hpp"

#define __global__
#define __device__
#define __shared__
#define __forceinline__ inline
#define __noinline__
#define __grid_constant__
#define __launch_bounds__(...)
#define __cluster_dims__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))

static const weft_emulator::Machine* weft_machine;
#define threadIdx (weft_machine->thread)
#define blockIdx (weft_machine->block)
#define gridDim (weft_machine->grid)

// The kernel's `extern unsigned char weft_shared[]` becomes a declaration of this pointer.
extern "C" {
// NOLINTNEXTLINE(misc-definitions-in-headers): each kernel is a library of one source
unsigned char (*weft_shared_start)[];
}
#define weft_shared (*weft_shared_start)

template <class To, class From>
inline To weft_same_bytes(From from) {
  To to{};
  __builtin_memcpy(&to, &from, sizeof(To) < sizeof(From) ? sizeof(To) : sizeof(From));
  return to;
}
inline int __float_as_int(float x) { return weft_same_bytes<int>(x); }
inline float __int_as_float(int x) { return weft_same_bytes<float>(x); }
inline unsigned __float_as_uint(float x) { return weft_same_bytes<unsigned>(x); }
inline float __uint_as_float(unsigned x) { return weft_same_bytes<float>(x); }
inline long long __double_as_longlong(double x) { return weft_same_bytes<long long>(x); }
inline double __longlong_as_double(long long x) { return weft_same_bytes<double>(x); }
inline unsigned __umulhi(unsigned a, unsigned b) { return static_cast<weft_emulator::Word>(a) * b >> 32; }

// Only one thread runs at a time.
inline unsigned long long atomicCAS(unsigned long long* at, unsigned long long expected,
                                    unsigned long long value) {
  const unsigned long long old = *at;
  if (old == expected) *at = value;
  return old;
}

template <class T>
inline T atomicAdd(T* at, T value) {
  const T old = *at;
  *at += value;
  return old;
}
#define memcpy __builtin_memcpy

inline void* weft_check_aligned(const void* pointer, weft_emulator::Word bytes, int line) {
  if (reinterpret_cast<weft_emulator::Word>(pointer) % bytes != 0) {
    weft_machine->fail("a pointer is less aligned than __builtin_assume_aligned was told", line);
  }
  return const_cast<void*>(pointer);
}
#define __builtin_assume_aligned(pointer, bytes) weft_check_aligned(pointer, bytes, __LINE__)

inline void __syncthreads(int line = __builtin_LINE()) { weft_machine->sync_block(line); }
inline void __cluster_sync(int line = __builtin_LINE()) { weft_machine->sync_cluster(line); }
inline void* __cluster_map_shared_rank(void* pointer, unsigned rank) {
  return weft_machine->in_block(pointer, rank);
}

template <class T>
inline T __shfl_sync(unsigned mask, T value, int lane, int width = 32, int line = __builtin_LINE()) {
  if (mask != 0xffffffff) weft_machine->fail("a warp's mask is not the full one", line);
  const int source = (threadIdx.x & 31 & -width) | (lane & (width - 1));
  return weft_same_bytes<T>(
      weft_machine->exchange(weft_same_bytes<weft_emulator::Word>(value), source, line));
}
template <class T>
inline T __shfl_xor_sync(unsigned mask, T value, int bits, int line = __builtin_LINE()) {
  return __shfl_sync(mask, value, threadIdx.x ^ bits, 32, line);
}
inline void __syncwarp(unsigned mask = 0xffffffff, int line = __builtin_LINE()) {
  __shfl_sync(mask, 0, 0, 32, line);
}

// The stand-in for NVRTC turns each `asm` statement into this.
template <class... Operands>
inline void weft_ptx(int line, const char* text, const Operands&... operands) {
  void* const addresses[] = {const_cast<void*>(static_cast<const void*>(&operands))..., nullptr};
  weft_machine->ptx(text, addresses, line);
}

#define WEFT_MATH_1(name)                  \
  extern "C" double name(double) noexcept; \
  extern "C" float name##f(float) noexcept;
#define WEFT_MATH_2(name)                          \
  extern "C" double name(double, double) noexcept; \
  extern "C" float name##f(float, float) noexcept;
// clang-format off
WEFT_MATH_1(fabs) WEFT_MATH_1(floor) WEFT_MATH_1(ceil) WEFT_MATH_1(trunc) WEFT_MATH_1(round) WEFT_MATH_1(rint)
WEFT_MATH_1(nearbyint) WEFT_MATH_1(sqrt) WEFT_MATH_1(cbrt) WEFT_MATH_1(exp) WEFT_MATH_1(exp2) WEFT_MATH_1(expm1)
WEFT_MATH_1(log) WEFT_MATH_1(log2) WEFT_MATH_1(log10) WEFT_MATH_1(log1p) WEFT_MATH_1(sin) WEFT_MATH_1(cos)
WEFT_MATH_1(tan) WEFT_MATH_1(asin) WEFT_MATH_1(acos) WEFT_MATH_1(atan) WEFT_MATH_1(sinh) WEFT_MATH_1(cosh)
WEFT_MATH_1(tanh) WEFT_MATH_1(asinh) WEFT_MATH_1(acosh) WEFT_MATH_1(atanh) WEFT_MATH_1(erf) WEFT_MATH_1(erfc)
WEFT_MATH_2(pow) WEFT_MATH_2(atan2) WEFT_MATH_2(fmod) WEFT_MATH_2(remainder) WEFT_MATH_2(hypot)
WEFT_MATH_2(fmin) WEFT_MATH_2(fmax) WEFT_MATH_2(copysign) WEFT_MATH_2(nextafter)
    // clang-format on
    extern "C" double fma(double, double, double) noexcept;
extern "C" float fmaf(float, float, float) noexcept;
inline double rsqrt(double x) { return 1 / sqrt(x); }
inline float rsqrtf(float x) { return static_cast<float>(rsqrt(x)); }
inline double normcdf(double x) { return 0.5 * erfc(-0.70710678118654752440 * x); }
inline float normcdff(float x) { return static_cast<float>(normcdf(x)); }
#define isnan(x) __builtin_isnan(x)
#define isinf(x) __builtin_isinf(x)
#define isfinite(x) __builtin_isfinite(x)
#define signbit(x) __builtin_signbit(x)

template <class T>
inline T weft_next_argument(const weft_emulator::Word*& next) {
  static_assert(sizeof(T) % 8 == 0, "every parameter of a kernel takes whole words");
  T value;
  __builtin_memcpy(&value, next, sizeof(T));
  constexpr int words = sizeof(T) / 8;
  next += words;
  return value;
}

template <auto kernel>
struct WeftEntry;

template <class... Parameters, void (*kernel)(Parameters...)>
struct WeftEntry<kernel> {
  // Braces evaluate their arguments in order, which a call does not.
  struct Call {
    explicit Call(Parameters... arguments) { kernel(arguments...); }
  };
  static void attach(const weft_emulator::Machine* machine) {
    weft_machine = machine;
    weft_shared_start = reinterpret_cast<unsigned char(*)[]>(machine->shared);
  }
  static void run(const weft_emulator::Word* next) { Call{weft_next_argument<Parameters>(next)...}; }
  static constexpr unsigned words[] = {sizeof(Parameters) / 8 ...};
  static constexpr weft_emulator::Entry entry(unsigned cluster) {
    return {sizeof...(Parameters), words, cluster, attach, run};
  }
};

/// Follows the kernel's text.
#define WEFT_EXPORT_KERNEL(cluster)                                                                  \
  extern "C" __attribute__((visibility("default"))) const weft_emulator::Entry weft_emulator_entry = \
      WeftEntry<weft_kernel>::entry(cluster);
