// Runs a program's steps: one by one, or as a graph where that is quicker.
#pragma once

#include <algorithm>

#include "backends/cuda/driver/queue.hpp"
#include "backends/cuda/run/step.hpp"
#include "runtime/backend.hpp"

namespace weft::cuda {

struct Schedule {
  std::vector<Step> steps;
  bool eager = false;               // see Program::eager
  bool persistent = false;          // the one step repeats by itself
  bool has_checks = false;          // it can raise an IndexFault
  std::vector<size_t> launch_ends;  // see Routine

  bool calls_library() const {
    return std::ranges::any_of(steps, [](const Step& step) { return step.library != nullptr; });
  }
};

std::unique_ptr<runtime::Executable> make_executable(Queue& queue, Schedule schedule);

}  // namespace weft::cuda
