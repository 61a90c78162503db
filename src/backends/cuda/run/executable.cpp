#include "backends/cuda/run/executable.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <optional>
#include <set>

#include "backends/cuda/run/graph.hpp"
#include "backends/cuda/run/timed.hpp"
#include "core/counters.hpp"

namespace weft::cuda {
namespace {

// Up to here, launching directly costs less than patching a graph, though more than replaying one.
constexpr size_t most_direct_steps = 2;

// Enough runs to hide the gap between two graphs, and few enough nodes to build and patch quickly.
int runs_in_long_graph(size_t steps) {
  return static_cast<int>(std::clamp<size_t>(128 / (steps + 1), 1, 16));
}

class ScheduleExecutable final : public runtime::Executable {
 public:
  ScheduleExecutable(Queue& queue, Schedule schedule)
      : queue_(queue),
        schedule_(std::move(schedule)),
        single_graph_(queue, schedule_.steps, 1),
        long_graph_(queue, schedule_.steps, runs_in_long_graph(schedule_.steps.size())) {}

  void run(Slots slots, int64_t repeats) override {
    if (schedule_.steps.empty() || repeats <= 0) return;
    const Queue::Turn turn(queue_);
    if (schedule_.has_checks) queue_.note_checks();
    if (schedule_.persistent && repeats > 1) return launch_directly(slots, repeats);

    if (const int runs = long_graph_.runs(); runs > 1 && !schedule_.eager) {
      for (; repeats >= runs; repeats -= runs) long_graph_.launch(slots);
    }
    for (; repeats > 0; --repeats) {
      if (schedule_.eager || (may_go_directly_ && has_moved(slots))) {
        launch_directly(slots, 1);
      } else {
        single_graph_.launch(slots);
        may_go_directly_ = schedule_.steps.size() <= most_direct_steps;
      }
    }
  }

  std::vector<double> run_timed(Slots slots) override {
    const Queue::Turn turn(queue_);
    if (schedule_.has_checks) queue_.note_checks();
    if (!timed_) timed_.emplace(queue_, schedule_);
    return timed_->run(slots);
  }

  std::string source() const override {
    std::string text;
    std::set<const void*> shown;  // a loop launches the same kernels many times
    for (size_t i = 0; i < schedule_.steps.size(); ++i) {
      const auto& kernel = schedule_.steps[i].kernel;
      const auto& library = schedule_.steps[i].library;
      if (library && shown.insert(library.get()).second) {
        text += fmt::format("// launch {}: {}\n\n", i, library->description());
      } else if (kernel && shown.insert(kernel.get()).second) {
        text += fmt::format("// launch {}: {} blocks of {} threads, {} bytes of shared memory\n{}\n", i,
                            kernel->blocks, kernel->threads, kernel->shared_bytes, *kernel->text);
      }
    }
    return text;
  }

 private:
  bool has_moved(Slots slots) {
    if (std::ranges::equal(slots, last_slots_)) return false;
    last_slots_.assign(slots.begin(), slots.end());
    return true;
  }

  void launch_directly(Slots slots, int64_t repeats) const {
    for (const Step& step : schedule_.steps)
      step.launch(queue_.context().stream(), slots, queue_.fault(), repeats);
    counters().launches += std::ssize(schedule_.steps);
  }

  Queue& queue_;
  Schedule schedule_;
  // A library's first launch is recorded, so that nothing has run if it is refused.
  bool may_go_directly_ = schedule_.steps.size() <= most_direct_steps && !schedule_.calls_library();
  StepGraph single_graph_;
  StepGraph long_graph_;
  std::optional<TimedSchedule> timed_;
  std::vector<std::byte*> last_slots_;
};

}  // namespace

std::unique_ptr<runtime::Executable> make_executable(Queue& queue, Schedule schedule) {
  return std::make_unique<ScheduleExecutable>(queue, std::move(schedule));
}

}  // namespace weft::cuda
