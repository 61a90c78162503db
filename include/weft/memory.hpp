// How much of a device's memory weft holds, and how to bound it.
#pragma once

#include <cstdint>
#include <optional>

#include "weft/device.hpp"

namespace weft::memory {

/// In bytes.
struct Stats {
  int64_t in_use = 0;    ///< by tensors and compiled programs
  int64_t reserved = 0;  ///< that, and the freed blocks that are kept for reuse
  int64_t peak = 0;      ///< the most that has been in use
};
Stats stats(Device device);

/// Sets the peak to what is in use now.
void reset_peak(Device device);

/// Gives back to the system the freed blocks, and the working memory of compiled functions that are not
/// running. Those take it again at their next call.
void trim(Device device);

/// From now on weft reserves at most this much, and raises MemoryError for more. std::nullopt lifts the
/// limit.
void set_limit(std::optional<int64_t> bytes, Device device);

}  // namespace weft::memory
