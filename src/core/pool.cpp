#include "core/pool.hpp"

#include <algorithm>
#include <bit>
#include <map>

#include "core/bytes.hpp"
#include "core/check.hpp"
#include "core/counters.hpp"
#include "core/type.hpp"

namespace weft {
namespace {

constexpr int64_t mebibyte = int64_t{1} << 20;
// Noting the holder of a smaller block would slow small operations.
constexpr int64_t least_named = 64 << 10;

// Eight classes to each doubling waste at most an eighth.
int64_t class_step(int64_t bytes) {
  const auto step = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(bytes)) / 8);
  return std::clamp(step, Pool::alignment, 64 * mebibyte);
}

int64_t size_class(int64_t bytes) {
  return bytes <= Pool::alignment ? Pool::alignment : round_up(bytes, class_step(bytes));
}

}  // namespace

int64_t Pool::usable_bytes(int64_t requested) { return size_class(requested); }

int64_t Pool::largest_request(int64_t limit) { return limit - limit % class_step(limit); }

Pool::Pool(std::string device_name, Source source)
    : device_name_(std::move(device_name)),
      source_(std::move(source)),
      limit_(environment_bytes("WEFT_MEMORY_LIMIT").value_or(no_limit)) {}

std::byte* Pool::allocate(int64_t bytes, Use use) {
  const int64_t size = size_class(bytes);
  if (std::byte* block = try_allocate(size, use)) return block;
  trim();
  if (std::byte* block = try_allocate(size, use)) return block;
  throw MemoryError(shortage(size, use));
}

std::byte* Pool::try_allocate(int64_t size, Use use) {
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
    if (block == nullptr) return nullptr;
    ++counters().allocations;
    stats_.reserved += size;
  }
  stats_.in_use += size;
  stats_.peak = std::max(stats_.peak, stats_.in_use);
  if (size >= least_named) holders_[block] = {size, use.tensor != nullptr ? *use.tensor : Type{}, use.phrase};
  return block;
}

std::string Pool::shortage(int64_t size, Use use) const {
  constexpr size_t most_listed = 5;
  const auto name = [](const Type* tensor, const char* phrase) {
    return phrase != nullptr ? phrase : to_string(*tensor);
  };
  const std::lock_guard lock(mutex_);
  std::map<std::string, std::pair<int64_t, int>> totals;
  for (const auto& [block, holder] : holders_) {
    auto& [bytes, count] = totals[name(&holder.type, holder.phrase)];
    bytes += holder.bytes;
    ++count;
  }
  std::vector<std::pair<std::string, std::pair<int64_t, int>>> largest(totals.begin(), totals.end());
  std::ranges::stable_sort(largest, std::greater(), [](const auto& entry) { return entry.second.first; });
  largest.resize(std::min(largest.size(), most_listed));

  const bool is_limited = size > limit_ - stats_.reserved;
  std::string text = fmt::format("{} has no room for {} more, for {}. weft holds {} there{}.", device_name_,
                                 bytes_text(size), name(use.tensor, use.phrase), bytes_text(stats_.in_use),
                                 is_limited ? ", and its limit is " + bytes_text(limit_) : "");
  if (!largest.empty()) text += " The largest holders:";
  for (const auto& [what, total] : largest)
    text += fmt::format("\n  {} in {} x {}", bytes_text(total.first), total.second, what);
  return fmt::format("{}\nUse a smaller batch, let go of tensors that are no longer needed{}.", text,
                     is_limited ? ", or raise the limit" : ", or stop other programs on the device");
}

void Pool::trim() {
  const std::lock_guard spares_lock(spares_mutex_);
  for (SpareBuffer* spare : spares_) spare->give_back();
  release_idle_blocks();
}

void Pool::release_idle_blocks() {
  const std::lock_guard lock(mutex_);
  release_idle();
}

void Pool::free(std::byte* block, int64_t bytes) {
  const int64_t size = size_class(bytes);
  const std::lock_guard lock(mutex_);
  idle_[size].push_back(block);
  stats_.in_use -= size;
  if (size >= least_named) holders_.erase(block);
}

void Pool::reset_peak() {
  const std::lock_guard lock(mutex_);
  stats_.peak = stats_.in_use;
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

SpareBuffer::SpareBuffer(Pool& pool, int64_t bytes, const char* purpose)
    : pool_(pool), bytes_(bytes), purpose_(purpose) {
  buffer_.emplace(pool, bytes, purpose);
  const std::lock_guard lock(pool.spares_mutex_);
  pool.spares_.push_back(this);
}

SpareBuffer::~SpareBuffer() {
  const std::lock_guard lock(pool_.spares_mutex_);
  std::erase(pool_.spares_, this);
}

void SpareBuffer::give_back() {
  if (is_taken_.test_and_set(std::memory_order_acquire)) return;
  buffer_.reset();
  is_taken_.clear(std::memory_order_release);
}

SpareBuffer::Loan::Loan(SpareBuffer& spare) : spare_(spare) {
  if (spare.is_taken_.test_and_set(std::memory_order_acquire)) {
    other_.emplace(spare.pool_, spare.bytes_, spare.purpose_);
    return;
  }
  try {
    if (!spare.buffer_) spare.buffer_.emplace(spare.pool_, spare.bytes_, spare.purpose_);
  } catch (...) {
    spare.is_taken_.clear(std::memory_order_release);
    throw;
  }
}

SpareBuffer::Loan::~Loan() {
  if (!other_) spare_.is_taken_.clear(std::memory_order_release);
}

}  // namespace weft
