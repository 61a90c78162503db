// The folder that keeps compiled kernels, and the choices among them, from one run to the next.
#pragma once

#include <cstdint>

namespace weft::cache {

struct Stats {
  int64_t hits = 0;    ///< in this process
  int64_t misses = 0;  ///< in this process
  int64_t bytes = 0;   ///< on disk
};
Stats stats();

/// Removes the entries from the disk. Programs that are loaded go on working.
void clear();

}  // namespace weft::cache
