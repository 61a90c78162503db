// Memory that holds no tensor: the steps' workspace, and the operands on which candidates are timed.
#pragma once

#include "backends/cuda/driver/queue.hpp"
#include "backends/cuda/run/supplier.hpp"

namespace weft::cuda {

/// Steps run one at a time, so all programs share the largest workspace that any of them holds.
class Workspace {
 public:
  explicit Workspace(Pool& pool) : pool_(pool) {}

  /// Null for no bytes. Raises MemoryError.
  std::shared_ptr<Buffer> at_least(int64_t bytes);

 private:
  Pool& pool_;
  std::weak_ptr<Buffer> largest_;
};

/// Times the candidates for one job.
class Stopwatch {
 public:
  /// Raises MemoryError.
  Stopwatch(Queue& queue, Pool& pool, const Job& job);

  /// For one run of the steps, as part of a graph.
  double seconds(std::span<const Step> steps);

 private:
  Queue& queue_;
  std::vector<std::unique_ptr<Buffer>> operands_;
  std::vector<std::byte*> slots_;
  double best_ = 1e9;
};

}  // namespace weft::cuda
