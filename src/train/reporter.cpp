#include "train/reporter.hpp"

#include <algorithm>
#include <limits>

#include "core/check.hpp"
#include "weft/elementwise.hpp"

namespace weft::detail {
namespace {

constexpr int64_t never = std::numeric_limits<int64_t>::max();

/// Enough to cover a callback, and few enough that a log stays fresh.
constexpr int64_t longest_lag = 16;

int64_t agreed_interval(const DataParallel& parallel, const FitOptions& options) {
  const int64_t every = parallel.least(options.on_step ? options.every : never);
  return every == never ? 0 : every;
}

}  // namespace

Reporter::Reporter(TrainerState& trainer, const FitOptions& options)
    : trainer_(trainer),
      every_(agreed_interval(trainer.parallel, options)),
      lag_(std::min(every_, longest_lag)) {
  if (every_ == 0) trainer.reports.clear();
}

int64_t Reporter::before_steps() {
  if (every_ == 0) return never;
  const Stepper& stepper = trainer_.training;
  const int64_t unreported = every_ - 1 - stepper.steps % every_;
  if (unreported > 0) {
    const StepReports& reports = trainer_.reports;
    const int64_t until_due = reports.size() == 0 ? never : reports.oldest_step() + lag_ - stepper.steps;
    return std::clamp<int64_t>(until_due, 1, unreported);
  }
  // The zero keeps this program, and so the optimisers' Variables, on the device.
  if (!zero_.defined()) zero_ = host_scalar(0.0).to(stepper.device);
  const auto rates = [this](const Tensors& zero) {
    Tensors each = trainer_.optimizers.rates();
    for (Tensor& rate : each) rate = rate + zero[0];
    return ProgramCache::Result{each};
  };
  rates_ = trainer_.on_rates.run({{zero_}, {}, rates}).tensors;
  return 1;
}

void Reporter::after_steps() {
  const Stepper& stepper = trainer_.training;
  if (every_ == 0 || stepper.steps % every_ != 0) return;
  TensorDict values = trainer_.last_values();
  for (size_t i = 0; i < rates_.size(); ++i)
    values.emplace(i == 0 ? "lr" : fmt::format("lr.{}", i), rates_[i]);
  rates_.clear();
  trainer_.reports.send(stepper.steps, values, stepper.device);
}

std::optional<StepReports::Report> Reporter::due(bool is_end) {
  StepReports& reports = trainer_.reports;
  if (reports.size() == 0) return std::nullopt;
  if (!is_end && reports.size() == 1 && reports.oldest_step() + lag_ > trainer_.training.steps)
    return std::nullopt;
  return reports.take();
}

}  // namespace weft::detail
