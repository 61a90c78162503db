#pragma once

#include <cstdint>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace weft::cpu {

/// While it lives, this thread treats denormal numbers as zero. They are a hundred times slower on many
/// processors, and an optimiser's moments decay into them. With `flushes` false, it keeps them.
/// Floating-point traps are off too, since unused lanes and branches that are not taken compute with
/// anything.
class FlushDenormals {
 public:
  explicit FlushDenormals(bool flushes = true) : saved_(mode()) {
    set_mode(without_traps(flushes ? saved_ | flush : saved_ & ~flush));
  }
  ~FlushDenormals() { set_mode(saved_); }
  FlushDenormals(const FlushDenormals&) = delete;
  FlushDenormals& operator=(const FlushDenormals&) = delete;

  static bool is_on() { return (mode() & flush) != 0; }

 private:
#if defined(__x86_64__)
  static constexpr uint64_t flush = 0x8040;  // of results, and of arguments
  static uint64_t without_traps(uint64_t mode) { return mode | 0x1f80; }
  static uint64_t mode() { return _mm_getcsr(); }
  static void set_mode(uint64_t mode) { _mm_setcsr(static_cast<unsigned>(mode)); }
#elif defined(__aarch64__)
  static constexpr uint64_t flush = uint64_t{1} << 24;
  static uint64_t without_traps(uint64_t mode) { return mode & ~uint64_t{0x9f00}; }
  static uint64_t mode() {
    uint64_t mode = 0;
    asm volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
  }
  static void set_mode(uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }
#else
  static constexpr uint64_t flush = 0;
  static uint64_t without_traps(uint64_t mode) { return mode; }
  static uint64_t mode() { return 0; }
  static void set_mode(uint64_t) {}
#endif

  uint64_t saved_;
};

}  // namespace weft::cpu
