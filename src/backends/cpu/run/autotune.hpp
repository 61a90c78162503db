// Lets oneDNN, where it is installed, compete with our own kernel for a large operation.
#pragma once

#include <functional>
#include <string>

#include "backends/cpu/interpreter/code.hpp"

namespace weft::cpu {

struct Rivals {
  std::function<std::string()> title;
  std::vector<int64_t> geometry;  // whatever else the times depend on
  double multiplications;
  /// False if the library cannot run it.
  std::function<bool(bool from_library)> prepare;
  /// Of the kernel that was prepared last.
  std::function<double()> seconds;
};

/// Whether an operation is large enough for that.
bool is_contested(double multiplications);

/// The winner is prepared last. It is remembered for any number of threads, so that the bits stay the same.
void choose_kernel(const Rivals& rivals, const Resources& resources);

/// The shortest of a few runs.
double seconds_of(const std::function<void()>& run);

/// For tests: sets the multiplications from which an operation is contested, and returns the old number.
double set_least_contested(double multiplications);

}  // namespace weft::cpu
