// A strategy decides how the threads run a task, and then builds its statements.
#pragma once

#include "backends/gpu/kernel/builder.hpp"

namespace weft::gpu {

/// What a task may count on.
struct Share {
  const Target& target;
  int processors;         // multiprocessors
  int64_t scratch_bytes;  // of shared memory, through which a reduction may pass
  bool is_alone;          // in its kernel
};

class Strategy {
 public:
  virtual ~Strategy() = default;

  virtual int64_t blocks() const = 0;
  /// `block` is the block's number within the task. It notes its choices in the kernel.
  virtual void build(const Value& block) = 0;
};

}  // namespace weft::gpu
