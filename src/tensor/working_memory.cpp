#include "tensor/working_memory.hpp"

namespace weft::detail {

std::shared_ptr<SpareBuffer> WorkingMemory::block(Pool& pool, size_t number, int64_t bytes) {
  constexpr int64_t least_returned = 1 << 20;
  const std::lock_guard lock(mutex_);
  Block& block = blocks_[{&pool, number}];
  if (block.bytes >= bytes) return block.buffer;
  const int64_t outgrown = block.bytes;
  block = {};
  if (outgrown >= least_returned) pool.release_idle_blocks();  // since nothing else will ask for that size
  block = {std::make_shared<SpareBuffer>(pool, Pool::usable_bytes(bytes),
                                         "the intermediate values of a compiled function"),
           Pool::usable_bytes(bytes)};
  return block.buffer;
}

}  // namespace weft::detail
