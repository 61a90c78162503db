// Plans offsets in one block of memory for arrays that come and go.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "core/pool.hpp"

namespace weft::compiler {

class Arena {
 public:
  /// Every offset is a multiple of `alignment`. The memory may be cut at the multiples of `block`: an array
  /// that is no larger lies between two of them, and a larger one starts on one.
  explicit Arena(int64_t alignment = Pool::alignment, int64_t block = INT64_MAX)
      : alignment_(alignment), block_(block) {}

  int64_t allocate(int64_t bytes);
  void free(int64_t offset, int64_t bytes);
  int64_t size() const { return size_; }

  /// With hindsight, the largest arrays can be placed first. Gives an arena that does so when it gets the
  /// same calls again, if that saves enough to be worth them.
  std::optional<Arena> repacked() const;

 private:
  struct Array {
    int64_t offset, length;
    size_t end = SIZE_MAX;  // the first later array that can have its place
  };

  int64_t padded(int64_t bytes) const;

  int64_t first_start(int64_t from, int64_t length) const;

  int64_t alignment_, block_;
  std::map<int64_t, int64_t> gaps_;  // offset to length
  int64_t size_ = 0;
  std::vector<Array> arrays_;       // in the order of their allocation
  std::map<int64_t, size_t> live_;  // by their offsets
  std::optional<size_t> replayed_;  // how many, if they were placed beforehand
};

}  // namespace weft::compiler
