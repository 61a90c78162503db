#pragma once

#include <cstdint>

#include "core/type.hpp"

namespace weft {

/// A quick hash for tables in memory, which also compare their keys.
class Hasher {
 public:
  void add(uint64_t word) {
    state_ = (state_ ^ word) * 0x9e3779b97f4a7c15;
    state_ ^= state_ >> 32;
  }
  void add(const Type& type) {
    add(static_cast<uint64_t>(type.dtype) + detail::dtype_table.size() * type.shape.size());
    for (const int64_t size : type.shape) add(size);
  }
  uint64_t value() const { return state_; }

 private:
  uint64_t state_ = 0x243f6a8885a308d3;
};

}  // namespace weft
