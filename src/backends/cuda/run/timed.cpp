#include "backends/cuda/run/timed.hpp"

#include <algorithm>

#include "core/counters.hpp"

namespace weft::cuda {
namespace {

// With nothing between them, these show what a mark itself adds.
constexpr size_t idle_marks = 4;

}  // namespace

TimedSchedule::TimedSchedule(Queue& queue, const Schedule& schedule)
    : steps_(marked_steps(schedule)), graph_(queue, steps_, 1) {}

std::vector<Step> TimedSchedule::marked_steps(const Schedule& schedule) {
  std::vector<Step> steps;
  const auto mark = [&] { steps.push_back({.mark = marks_.emplace_back(make_event(0)).get()}); };
  for (size_t i = 0; i <= idle_marks; ++i) mark();
  size_t next = 0;
  for (const size_t end : schedule.launch_ends) {
    while (next < end) steps.push_back(schedule.steps[next++]);
    mark();
  }
  return steps;
}

std::vector<double> TimedSchedule::run(Slots slots) {
  graph_.launch(slots);
  ++counters().waits;
  driver().wait_for_event(marks_.back().get());
  std::vector<double> gaps;
  for (size_t i = 1; i < marks_.size(); ++i) {
    float milliseconds = 0;
    driver().elapsed_time(&milliseconds, marks_[i - 1].get(), marks_[i].get());
    gaps.push_back(milliseconds * 1e-3);
  }
  const double added = *std::min_element(gaps.begin(), gaps.begin() + idle_marks);
  gaps.erase(gaps.begin(), gaps.begin() + idle_marks);
  for (double& gap : gaps) gap = std::max(gap - added, 0.0);
  return gaps;
}

}  // namespace weft::cuda
