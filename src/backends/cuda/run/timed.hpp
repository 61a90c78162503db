// Times each launch of a program where it runs, in one graph.
#pragma once

#include "backends/cuda/driver/handles.hpp"
#include "backends/cuda/run/executable.hpp"
#include "backends/cuda/run/graph.hpp"

namespace weft::cuda {

/// Making one and running it take the queue's turn.
class TimedSchedule {
 public:
  TimedSchedule(Queue& queue, const Schedule& schedule);

  /// Runs once and waits. Gives the seconds of each launch.
  std::vector<double> run(Slots slots);

 private:
  std::vector<Step> marked_steps(const Schedule& schedule);

  std::vector<OwnedEvent> marks_;
  std::vector<Step> steps_;
  StepGraph graph_;
};

}  // namespace weft::cuda
