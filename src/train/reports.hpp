// The values of a step on their way to `on_step`, while the device goes on with the steps after it.
#pragma once

#include <deque>

#include "runtime/readback.hpp"
#include "train/running_metrics.hpp"

namespace weft::detail {

/// One that still waits is state of the run, since the callback may act on it.
class StepReports {
 public:
  struct Report {
    int64_t step = 0;
    Means values;
  };

  /// Starts to bring these scalars to the host.
  void send(int64_t step, const TensorDict& values, Device device);

  size_t size() const { return waiting_.size(); }
  int64_t oldest_step() const { return waiting_.front().report.step; }
  /// The oldest. On a CUDA card it waits for that step alone.
  Report take();
  void clear() { waiting_.clear(); }
  void release() { spare_ = nullptr; }

  TensorDict save();
  /// Takes its entries out of a saved Trainer.
  static StepReports loaded(std::string_view function, TensorDict& state);

 private:
  struct Waiting {
    Report report;
    TensorDict unread;
    std::vector<std::pair<std::string, DType>> in_readback;
    std::unique_ptr<runtime::Readback> readback;
    Device device;
  };

  void receive(Waiting& waiting);

  std::deque<Waiting> waiting_;
  std::unique_ptr<runtime::Readback> spare_;
  Device spare_device_;
};

}  // namespace weft::detail
