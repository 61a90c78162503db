// Plans offsets in one block of memory for arrays that come and go.
#pragma once

#include <cstdint>
#include <map>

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

 private:
  int64_t padded(int64_t bytes) const;

  int64_t first_start(int64_t from, int64_t length) const;

  int64_t alignment_, block_;
  std::map<int64_t, int64_t> gaps_;  // offset to length
  int64_t size_ = 0;
};

}  // namespace weft::compiler
