// What planning needs to know about a GPU.
#pragma once

#include <cstdint>

namespace weft::gpu {

struct Target {
  int processors = 0;        // multiprocessors
  int64_t shared_bytes = 0;  // that a block can have
  int largest_cluster = 1;   // of blocks that can reach each other's shared memory
};

}  // namespace weft::gpu
