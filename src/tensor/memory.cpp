#include "weft/memory.hpp"

#include "backends/registry.hpp"
#include "core/check.hpp"

namespace weft::memory {

Stats stats(Device device) {
  const Pool::Stats counts = backend_for(device).pool().stats();
  return {.in_use = counts.in_use, .reserved = counts.reserved, .peak = counts.peak};
}

void reset_peak(Device device) { backend_for(device).pool().reset_peak(); }

void trim(Device device) { backend_for(device).pool().trim(); }

void set_limit(std::optional<int64_t> bytes, Device device) {
  if (bytes.value_or(0) < 0)
    fail<ValueError>("set_limit: the limit is a number of bytes, and cannot be {}.", *bytes);
  backend_for(device).pool().set_limit(bytes.value_or(Pool::no_limit));
}

}  // namespace weft::memory
