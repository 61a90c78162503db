// A function of totals, such as the root of a mean, has no terms. An evaluation keeps the totals of all rows
// so far and applies the function to those, so that the last batch gives the value of them all.
#pragma once

#include <set>

#include "train/running_metrics.hpp"

namespace weft::detail {

class RunningFunctions {
 public:
  /// Traces its part of a step. Gives the terms of those values that have any, over all processes.
  Measured add(const LossRecord& record, const BatchInfo& info, int processes, const Measure& measure,
               const std::function<void(Measured&)>& sum_over_processes);

  void clear();
  /// Puts the functions' values in. If `is_combined`, it raises an error for a value that cannot be.
  void finish(Means& means, bool is_combined);

 private:
  class Tracing;
  const Variable& state(const std::string& key, const Type& type);

  std::map<std::string, Variable> state_;
  std::set<std::string> names_;  // of the functions
  Refusals refusals_;
};

}  // namespace weft::detail
