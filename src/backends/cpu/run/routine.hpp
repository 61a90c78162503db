// The ways in which the CPU runs one launch.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "backends/cpu/interpreter/lower.hpp"

namespace weft::cpu {

class Divided;
using DividedPtr = std::unique_ptr<Divided>;

class Routine {
 public:
  virtual ~Routine() = default;
  /// `table` is the calling thread's, with the slots filled in.
  virtual void run(Table table) const = 0;
  virtual std::string describe() const = 0;
  /// One routine that does this one's work and then that of `next`, or null.
  virtual DividedPtr joined(const Routine& next) const;
};
using RoutinePtr = std::unique_ptr<Routine>;
using Routines = std::vector<RoutinePtr>;

/// A routine in parts that are independent of each other, and whose results do not depend on their number.
class Divided : public Routine {
 public:
  /// Gives each part a thread.
  void run(Table table) const final;
  virtual void run_part(Table table, int64_t part) const = 0;
  int64_t parts() const { return parts_; }

 protected:
  explicit Divided(const Resources& resources) : resources_(resources) {}
  void set_parts(int64_t parts) { parts_ = parts; }
  const Resources& resources() const { return resources_; }

 private:
  const Resources& resources_;
  int64_t parts_ = 1;
};

template <class Pointer>
void append(std::vector<Pointer>& routines, DividedPtr next) {
  if (DividedPtr both = routines.empty() ? nullptr : routines.back()->joined(*next)) {
    routines.back() = std::move(both);
  } else {
    routines.push_back(std::move(next));
  }
}

/// On a new line, and one level further in.
std::string indented(std::string_view description);

/// About how long `fastest_routine` takes on one thread.
double estimate_cycles(const ir::OperationPtr& operation, const Target& target);

/// For a nest, the best of those below. Also takes a call that has rows.
DividedPtr fastest_routine(const PlacedNest& placed, Resources& resources);

/// Runs any nest. Without `stores` it only makes the nest's checks.
DividedPtr interpret(const PlacedNest& placed, const LanePlanner& planner, bool stores, Resources& resources);

/// Each is null unless the nest is of its kind and would take fewer cycles that way.
DividedPtr multiply(const PlacedNest& placed, double cycles_to_beat, Resources& resources);
DividedPtr reduce_pairs(const PlacedNest& placed, double cycles_to_beat, Resources& resources);
DividedPtr gather(const PlacedNest& placed, double cycles_to_beat, Resources& resources);
DividedPtr transpose(const PlacedNest& placed, double cycles_to_beat, Resources& resources);

}  // namespace weft::cpu
