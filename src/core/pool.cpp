#include "core/pool.hpp"

#include <algorithm>
#include <bit>

#include "core/check.hpp"
#include "core/counters.hpp"
#include "core/type.hpp"

namespace weft {
namespace {

constexpr int64_t mebibyte = int64_t{1} << 20;

// Eight classes to each doubling waste at most an eighth.
int64_t size_class(int64_t bytes) {
  if (bytes <= Pool::alignment) return Pool::alignment;
  const auto step = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(bytes)) / 8);
  return round_up(bytes, std::clamp(step, Pool::alignment, 64 * mebibyte));
}

}  // namespace

Pool::Pool(std::string device_name, Source source)
    : device_name_(std::move(device_name)), source_(std::move(source)) {}

std::byte* Pool::allocate(int64_t bytes) {
  const int64_t size = size_class(bytes);
  const std::lock_guard lock(mutex_);
  std::byte* block = nullptr;
  if (const auto found = idle_.find(size); found != idle_.end() && !found->second.empty()) {
    block = found->second.back();
    found->second.pop_back();
  } else {
    // A program whose shapes keep changing would otherwise hoard a block of every class.
    if (stats_.reserved - stats_.in_use > std::max(256 * mebibyte, stats_.peak)) release_idle();
    block = acquire(size);
    if (block == nullptr) {
      release_idle();
      block = acquire(size);
    }
    if (block == nullptr) {
      fail<MemoryError>(
          "{} has no room for {} MiB more; weft's tensors there hold {} MiB. "
          "Use a smaller batch, or let go of tensors that are no longer needed.",
          device_name_, ceil_div(size, mebibyte), ceil_div(stats_.in_use, mebibyte));
    }
    ++counters().allocations;
    stats_.reserved += size;
  }
  stats_.in_use += size;
  stats_.peak = std::max(stats_.peak, stats_.in_use);
  return block;
}

void Pool::trim() {
  const std::lock_guard lock(mutex_);
  release_idle();
}

void Pool::free(std::byte* block, int64_t bytes) {
  const int64_t size = size_class(bytes);
  const std::lock_guard lock(mutex_);
  idle_[size].push_back(block);
  stats_.in_use -= size;
}

Pool::Stats Pool::stats() const {
  const std::lock_guard lock(mutex_);
  return stats_;
}

void Pool::set_limit(int64_t bytes) {
  const std::lock_guard lock(mutex_);
  limit_ = bytes;
  if (stats_.reserved > limit_) release_idle();
}

std::byte* Pool::acquire(int64_t size) const {
  return size > limit_ - stats_.reserved ? nullptr : source_.acquire(size);
}

void Pool::release_idle() {
  for (const auto& [size, blocks] : idle_) {
    for (std::byte* block : blocks) source_.release(block);
  }
  idle_.clear();
  stats_.reserved = stats_.in_use;
}

Buffer::~Buffer() {
  if (pool_ != nullptr) {
    pool_->free(data_, bytes_);
  } else if (release_) {
    release_();
  }
}

}  // namespace weft
