// The steps that steer the interpreter.
#include "backends/cpu/simd/kernels.hpp"
#include "backends/cpu/simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/control_steps.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/registers-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace weft::cpu::HWY_NAMESPACE {
namespace {

void enter(const Step* step, Table table) {
  start_at(step, table);
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
  // Steps leave the registers' upper halves in use, and the caller's first SSE instruction would then stall.
  _mm256_zeroupper();
#endif
}

void stop(const Step*, Table, Bits, Bits, Bits, Bits, Bits, Bits, Bits, Bits) {}

void call_plain(const Step* step, Table table, Bits, Bits, Bits, Bits, Bits, Bits, Bits, Bits) {
  step->plain(*step, table);
  start_at(step + 1, table);
}

// Calling the body, where a jump would do, bounds the stack in builds that make no tail calls.
void loop(const Step* step, Table table, Bits, Bits, Bits, Bits, Bits, Bits, Bits, Bits) {
  const LoopControl& control = *step->loop;
  int64_t index = control.first;
  int64_t last = control.last;
  if (control.range != 0) {
    index = std::max<int64_t>(index, table[control.range]);
    last = std::min<int64_t>(last, table[control.range + 1]);
  }
  for (; index < last; index += control.step) {
    for (const LoopControl::Advance& advance : control.advances) {
      table[advance.entry] = table[advance.from] + index * advance.stride;
    }
    start_at(step + 1, table);
  }
  start_at(step + 1 + step->count, table);
}

SimdTarget describe() {
  return {.name = HWY_TARGET == HWY_AVX3     ? "AVX-512"
                  : HWY_TARGET >= HWY_EMU128 ? "portable"
                                             : hwy::TargetName(HWY_TARGET),
          .narrow_lanes = lanes<float>,
          .wide_lanes = lanes<double>,
          .registers = vector_registers,
          .enter = enter,
          .stop = reinterpret_cast<Jump>(stop),
          .loop = reinterpret_cast<Jump>(loop),
          .call_plain = reinterpret_cast<Jump>(call_plain)};
}

}  // namespace
}  // namespace weft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::cpu {

HWY_EXPORT(describe);
SimdTarget simd_target() { return HWY_DYNAMIC_DISPATCH(describe)(); }

}  // namespace weft::cpu
#endif
