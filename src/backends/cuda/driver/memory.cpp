#include "backends/cuda/driver/memory.hpp"

#include "core/counters.hpp"
#include "core/environment.hpp"
#include "core/type.hpp"

namespace weft::cuda {
namespace {

constexpr int64_t slab_bytes = 2 << 20;  // the driver maps memory in pages of this size
constexpr int64_t largest_shared_block = slab_bytes / 4;
constexpr int64_t block_alignment = 256;  // as the driver's own

}  // namespace

DeviceMemory::DeviceMemory(const Context& context)
    : context_(context), separate_blocks_(environment_switch("WEFT_CUDA_SEPARATE_BLOCKS", false)) {}

DeviceMemory::Slabs::iterator DeviceMemory::add_slab(int64_t bytes) {
  const Context::Scope scope(context_);
  cu::Address start = 0;
  const int status = driver().allocate.status(&start, bytes);
  if (status == cu::out_of_memory) return slabs_.end();
  driver().allocate.check(status);
  return slabs_.emplace(start, Slab{}).first;
}

std::byte* DeviceMemory::acquire(int64_t bytes) {
  const bool shares = bytes <= largest_shared_block && !separate_blocks_;
  if (shares && (open_ == slabs_.end() || open_->second.used_bytes + bytes > slab_bytes)) {
    open_ = add_slab(slab_bytes);
  }
  const auto chosen = shares ? open_ : add_slab(bytes);
  if (chosen == slabs_.end()) return nullptr;
  auto& [start, slab] = *chosen;
  const cu::Address block = start + slab.used_bytes;
  slab.used_bytes += round_up(bytes, block_alignment);
  ++slab.blocks;
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the driver's addresses are integers
  return reinterpret_cast<std::byte*>(block);
}

void DeviceMemory::release(std::byte* block) {
  const auto holder = std::prev(slabs_.upper_bound(cu::address(block)));
  if (--holder->second.blocks > 0) return;
  const cu::Address start = holder->first;
  if (holder == open_) open_ = slabs_.end();
  slabs_.erase(holder);

  if (driver().forks.is_in_child()) return;
  // Queued work may still use the block. An error that it met lasts, and is raised by the caller's next wait.
  const Context::Scope scope(context_);
  ++counters().waits;
  driver().wait_for_stream.status(context_.stream());
  driver().free.status(start);
}

}  // namespace weft::cuda
