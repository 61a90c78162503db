// Says when a command has to wait for those before it.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

namespace weft::vulkan {

struct Access {
  uint64_t first = 0;
  int64_t bytes = 0;
  bool writes = false;
};

/// What the commands since the last barrier have touched.
class Hazards {
 public:
  /// Notes a command, and says whether a barrier must come before it.
  bool needs_barrier(std::span<const Access> accesses) {
    const auto clashes = [&](const Access& next) {
      return std::ranges::any_of(open_, [&](const Access& earlier) {
        return (earlier.writes || next.writes) && next.first < earlier.first + earlier.bytes &&
               earlier.first < next.first + next.bytes;
      });
    };
    const bool waits = open_.empty() || open_.size() > most_open || std::ranges::any_of(accesses, clashes);
    if (waits) open_.clear();
    open_.insert(open_.end(), accesses.begin(), accesses.end());
    return waits;
  }

  /// The next command follows work that is not known.
  void forget() { open_.clear(); }

 private:
  static constexpr size_t most_open = 256;  // bounds the time of a search

  std::vector<Access> open_;
};

}  // namespace weft::vulkan
