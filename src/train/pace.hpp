// How many steps to queue before the host looks up from the training.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>

namespace weft::detail {

/// Aims at chunks of 50 ms: Ctrl-C feels prompt, and one wait for the device in that time costs nothing.
class Pace {
 public:
  using Clock = std::chrono::steady_clock;

  /// What was learnt is kept as long as `workload` stays the same.
  void start(uint64_t workload) {
    if (workload != workload_) chunk_ = 1;
    workload_ = workload;
    queued_ = 0;
    since_ = Clock::now();
  }

  int64_t allowance() const { return chunk_ - queued_; }

  /// Notes queued steps, and says whether the chunk is full.
  bool add(int64_t steps) {
    queued_ += steps;
    return queued_ >= chunk_ || (!is_agreed_ && elapsed() >= 2 * target);
  }

  /// Call it when the device has caught up.
  void measure() {
    if (queued_ > 0) {
      const auto steps = static_cast<double>(queued_);
      const double limit = std::max(static_cast<double>(chunk_), max_growth * steps);
      chunk_ = static_cast<int64_t>(std::clamp(steps * target / elapsed(), 1.0, limit));
    }
    start(workload_);
  }

  /// For processes that must look up after the same step, whatever their clocks say.
  void agree(int64_t chunk) {
    chunk_ = chunk;
    is_agreed_ = true;
  }

 private:
  static constexpr double target = 0.05;
  static constexpr double max_growth = 16;

  double elapsed() const { return std::chrono::duration<double>(Clock::now() - since_).count(); }

  uint64_t workload_ = 0;
  int64_t chunk_ = 1;
  int64_t queued_ = 0;
  bool is_agreed_ = false;
  Clock::time_point since_;
};

}  // namespace weft::detail
