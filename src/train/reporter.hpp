// When `fit` reports a step, and when the report is due.
#pragma once

#include "train/trainer_state.hpp"

namespace weft::detail {

/// A report is due a fixed number of steps after its own, whatever the clock says. So runs repeat, and the
/// device has those steps to work on meanwhile.
class Reporter {
 public:
  /// Of several processes, all report if one has a callback.
  Reporter(TrainerState& trainer, const FitOptions& options);

  /// Call it before queuing steps. Gives how many may be queued at once.
  int64_t before_steps();
  /// Call it after queuing at least one.
  void after_steps();
  /// The next report that is due. At the end of the training, all are.
  std::optional<StepReports::Report> due(bool is_end);

 private:
  TrainerState& trainer_;
  int64_t every_;  // 0 without a callback
  int64_t lag_;
  Tensor zero_;    // on the device
  Tensors rates_;  // before the step that is reported next
};

}  // namespace weft::detail
