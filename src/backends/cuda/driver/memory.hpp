#pragma once

#include <map>

#include "backends/cuda/driver/context.hpp"

namespace weft::cuda {

/// Where a card's Pool gets its blocks. Small ones are cut from shared slabs, since a call to the driver
/// takes far longer than a small kernel. The Pool's lock guards it.
class DeviceMemory {
 public:
  explicit DeviceMemory(const Context& context);

  /// Null when the card is full.
  std::byte* acquire(int64_t bytes);
  void release(std::byte* block);

 private:
  struct Slab {
    int64_t used_bytes = 0;
    int blocks = 0;
  };
  using Slabs = std::map<cu::Address, Slab>;

  Slabs::iterator add_slab(int64_t bytes);

  const Context& context_;
  bool separate_blocks_;  // so that a memory checker sees where each block ends
  Slabs slabs_;
  Slabs::iterator open_ = slabs_.end();  // the one that small blocks are cut from
};

}  // namespace weft::cuda
