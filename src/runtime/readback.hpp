// Downloads that wait only for the work that was queued before them.
#pragma once

#include <cstddef>
#include <span>

namespace weft::runtime {

/// For one thread and one download at a time.
class Readback {
 public:
  virtual ~Readback() = default;

  /// Queues copies of these parts of the device's memory, which later work may overwrite.
  virtual void start(std::span<const std::span<const std::byte>> parts) = 0;
  /// Waits for the copies, and gives them end to end. Raises an IndexFault of the work before them.
  virtual const std::byte* finish() = 0;
};

}  // namespace weft::runtime
