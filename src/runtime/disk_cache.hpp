// Compiled code that outlives the process.
#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace weft::runtime {

/// A folder of entries, safe to share between threads and processes. Nothing here fails: an entry that is
/// damaged, or that another user could have written, is a miss, and one that cannot be written is dropped.
class DiskCache {
 public:
  static constexpr int64_t default_limit = int64_t{512} << 20;

  /// Keeps nothing if `folder` is empty. The entries that were used longest ago make room for new ones.
  explicit DiskCache(std::string folder, int64_t limit_bytes = default_limit);

  /// The key holds everything that shapes the value. It is stored whole, so two keys are never confused.
  std::optional<std::string> find(std::string_view key) const;
  void store(std::string_view key, std::string_view value);

  struct Contents {
    int64_t entries = 0, bytes = 0;
  };
  Contents contents() const;
  /// Removes the entries, and no other file. Gives those that could not be removed.
  Contents clear() const;

  /// Of every cache in this process.
  static inline std::atomic<int64_t> hits = 0, misses = 0;

 private:
  std::string path_of(std::string_view key) const;
  std::optional<std::string> read(std::string_view key) const;
  void trim();

  std::string folder_;
  int64_t limit_;
  std::atomic<int64_t> bytes_until_trim_ = 0;
};

/// WEFT_CACHE_DIR, or `weft` in the user's cache folder; empty if the user has none.
std::string cache_folder();

}  // namespace weft::runtime
