// Device memory: a pool that grows on need, and the buffers that it lends.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <mutex>
#include <string>
#include <unordered_map>
#include <vector>

namespace weft {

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

  Pool(std::string device_name, Source source);

  /// Raises MemoryError if there is no room even after giving back what is idle.
  std::byte* allocate(int64_t bytes);
  /// Gives the idle blocks back to the system.
  void trim();
  void free(std::byte* block, int64_t bytes);
  Stats stats() const;
  /// From now on it reserves no more than this.
  void set_limit(int64_t bytes);

  static constexpr int64_t no_limit = INT64_MAX;

 private:
  std::byte* acquire(int64_t size) const;
  void release_idle();

  std::string device_name_;
  Source source_;
  mutable std::mutex mutex_;
  std::unordered_map<int64_t, std::vector<std::byte*>> idle_;
  Stats stats_;
  int64_t limit_ = no_limit;
};

/// Owns a block of a device's memory. The pointer of a GPU's block is not readable on the host.
class Buffer {
 public:
  Buffer(Pool& pool, int64_t bytes) : pool_(&pool), bytes_(bytes), data_(pool.allocate(bytes)) {}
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

}  // namespace weft
