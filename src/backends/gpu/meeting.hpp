// Combines the totals of some of a block's threads: by shuffles within a warp, and through shared memory
// across warps, always in the same order.
#pragma once

#include "backends/gpu/text.hpp"

namespace weft::gpu {

/// The threads whose numbers differ only in the `count` values of the bits above the first `apart`.
struct Party {
  int apart, count;
  bool only_first = false;  // the others have no use for the result
};

class Meetings {
 public:
  /// They leave the first `taken` bytes of shared memory alone.
  Meetings(Writer& out, int threads, int64_t taken = 0) : out_(out), threads_(threads), taken_(taken) {}

  /// Every thread of the block must get here. The totals are variables.
  void write(const Party& party, ir::Op combine, DType dtype, const Texts& totals);
  /// At the end of a loop's body, so that its first meeting can come again.
  void write_repeat();

  int64_t shared_bytes() const { return taken_ + shared_bytes_; }

 private:
  Writer& out_;
  int threads_;
  int64_t taken_;
  int64_t busy_begin_ = 0, busy_end_ = 0;  // what slower threads may still be reading
  int64_t shared_bytes_ = 0;
};

}  // namespace weft::gpu
