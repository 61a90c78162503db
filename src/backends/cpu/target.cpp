#include "backends/cpu/target.hpp"

#include "backends/cpu/run/machine.hpp"
#include "backends/cpu/simd/kernels.hpp"
#include "runtime/costs.hpp"

namespace weft::cpu {

Target host_target() {
  static const int64_t cache_bytes = second_level_cache_bytes();
  Costs own;
  if (cache_bytes > 0) own.cache_bytes = static_cast<double>(cache_bytes);
  const runtime::NamedCost named[] = {{"dispatch", &own.dispatch},
                                      {"arithmetic", &own.arithmetic},
                                      {"function", &own.function},
                                      {"store", &own.store},
                                      {"streamed", &own.streamed},
                                      {"near_element", &own.near_element},
                                      {"far_element", &own.far_element},
                                      {"shuffle", &own.shuffle},
                                      {"lane_fold", &own.lane_fold},
                                      {"dot_fold", &own.dot_fold},
                                      {"block_start", &own.block_start},
                                      {"multiply", &own.multiply},
                                      {"copy", &own.copy},
                                      {"transpose", &own.transpose},
                                      {"softmax", &own.softmax},
                                      {"window", &own.window},
                                      {"sort", &own.sort},
                                      {"running_sum", &own.running_sum},
                                      {"least_part", &own.least_part},
                                      {"piece", &own.piece},
                                      {"table_block", &own.table_block},
                                      {"cache_bytes", &own.cache_bytes}};
  runtime::override_costs(named);
  // A larger cache is shared between cores.
  own.cache_bytes = std::clamp<double>(own.cache_bytes, 256 << 10, 2 << 20);
  own.least_part = std::max(own.least_part, 1.0);
  return {simd_target().narrow_lanes, own};
}

}  // namespace weft::cpu
