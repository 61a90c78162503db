// Device memory: a pool that grows on need, and the buffers that it lends.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "core/type.hpp"

namespace weft {

class SpareBuffer;

/// Keeps freed blocks by size class, so that a steady loop never goes back to the system.
/// A GPU's blocks can be lent again at once because all its work is queued on one stream.
class Pool {
 public:
  /// Every block starts on a multiple of this, and its size is one.
  static constexpr int64_t alignment = 64;

  struct Source {
    std::function<std::byte*(int64_t bytes)> acquire;  // null when there is no room
    std::function<void(std::byte*)> release;
  };
  struct Stats {
    int64_t in_use = 0, reserved = 0, peak = 0;
  };

  /// Its first limit is WEFT_MEMORY_LIMIT.
  Pool(std::string device_name, Source source);

  /// What a block is for, to name it when memory runs out: a tensor's type, or else a phrase.
  struct Use {
    const Type* tensor;
    const char* phrase;
  };

  /// Raises MemoryError if there is no room even after giving back what is idle.
  std::byte* allocate(int64_t bytes, Use use = {nullptr, "working memory"});
  /// Gives the idle blocks back to the system, those of SpareBuffers too.
  void trim();
  /// The same without those of SpareBuffers.
  void release_idle_blocks();
  void free(std::byte* block, int64_t bytes);
  Stats stats() const;
  void reset_peak();
  /// From now on it reserves no more than this.
  void set_limit(int64_t bytes);

  /// Of the block that a request gets.
  static int64_t usable_bytes(int64_t requested);
  /// The most bytes that can be asked for, if a block may not exceed `limit`.
  static int64_t largest_request(int64_t limit);

  static constexpr int64_t no_limit = INT64_MAX;

 private:
  friend class SpareBuffer;
  struct Holder {
    int64_t bytes;
    Type type;
    const char* phrase;  // null for a tensor
  };

  std::byte* try_allocate(int64_t size, Use use);
  std::byte* acquire(int64_t size) const;
  void release_idle();
  std::string shortage(int64_t size, Use use) const;

  std::string device_name_;
  Source source_;
  mutable std::mutex mutex_;
  std::unordered_map<int64_t, std::vector<std::byte*>> idle_;
  Stats stats_;
  int64_t limit_;
  std::unordered_map<std::byte*, Holder> holders_;  // of the large blocks

  std::mutex spares_mutex_;  // taken before mutex_
  std::vector<SpareBuffer*> spares_;
};

/// Owns a block of a device's memory. The pointer of a GPU's block is not readable on the host.
class Buffer {
 public:
  Buffer(Pool& pool, int64_t bytes, const char* purpose = "working memory")
      : pool_(&pool), bytes_(bytes), data_(pool.allocate(bytes, {nullptr, purpose})) {}
  Buffer(Pool& pool, const Type& type)
      : pool_(&pool), bytes_(type.bytes()), data_(pool.allocate(bytes_, {&type, nullptr})) {}
  /// Another library's memory, which is never written; `release` hands it back.
  Buffer(std::byte* data, int64_t bytes, std::function<void()> release)
      : bytes_(bytes), data_(data), release_(std::move(release)) {}
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer();

  std::byte* data() const { return data_; }
  int64_t bytes() const { return bytes_; }
  bool is_borrowed() const { return pool_ == nullptr; }

 private:
  Pool* pool_ = nullptr;
  int64_t bytes_;
  std::byte* data_;
  std::function<void()> release_;
};

/// Working memory that keeps its address from one use to the next, unless the pool needs it back.
class SpareBuffer {
 public:
  SpareBuffer(Pool& pool, int64_t bytes, const char* purpose);
  SpareBuffer(const SpareBuffer&) = delete;
  SpareBuffer& operator=(const SpareBuffer&) = delete;
  ~SpareBuffer();

  /// One use. A thread that finds the buffer taken gets other memory.
  class Loan {
   public:
    explicit Loan(SpareBuffer& spare);
    Loan(const Loan&) = delete;
    Loan& operator=(const Loan&) = delete;
    ~Loan();

    std::byte* data() const { return other_ ? other_->data() : spare_.buffer_->data(); }

   private:
    SpareBuffer& spare_;
    std::optional<Buffer> other_;
  };

 private:
  friend class Pool;
  void give_back();

  Pool& pool_;
  int64_t bytes_;
  const char* purpose_;
  std::optional<Buffer> buffer_;
  std::atomic_flag is_taken_;
};

}  // namespace weft
