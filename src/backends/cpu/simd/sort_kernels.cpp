#include "backends/cpu/simd/sort_kernels.hpp"

#include "backends/cpu/simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/sort_kernels.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/registers-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace weft::cpu::HWY_NAMESPACE {
namespace {

HWY_INLINE void put_in_order(NetworkLanes& low, NetworkLanes& high) {
  const Tag<double> d;
  WEFT_UNROLL for (int lane = 0; lane < network_rows; lane += lanes<double>) {
    const Vec<double> a = hn::LoadU(d, &low[lane]), b = hn::LoadU(d, &high[lane]);
    hn::StoreU(hn::Min(a, b), d, &low[lane]);
    hn::StoreU(hn::Max(a, b), d, &high[lane]);
  }
}

// Batcher's.
void merge_exchange(NetworkLanes* items, int64_t n) {
  const auto top = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(n - 1)));
  for (int64_t run = top; run > 0; run /= 2) {
    for (int64_t span = top, start = 0, distance = run;; distance = span - run, span /= 2, start = run) {
      // One loop steps through all the runs, since the ends of short ones cannot be predicted.
      for (int64_t i = start; i < n - distance; i += 1 + (((i + 1) & run) ^ start))
        put_in_order(items[i], items[i + distance]);
      if (span == run) break;
    }
  }
}

}  // namespace
}  // namespace weft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::cpu {

HWY_EXPORT(merge_exchange);
void run_network(NetworkLanes* items, int64_t n) { HWY_DYNAMIC_DISPATCH(merge_exchange)(items, n); }

}  // namespace weft::cpu
#endif
