// Times oneDNN, where it is installed, against our own kernel for a large operation.
#pragma once

#include <functional>
#include <string>

#include "backends/cpu/interpreter/code.hpp"

namespace weft::cpu {

struct KernelChoice {
  std::function<std::string()> title;
  std::string geometry;  // whatever else the times depend on
  double multiplications;
  /// False if the library cannot run it.
  std::function<bool(bool from_library)> prepare;
  /// Of the kernel that was prepared last.
  std::function<double()> seconds;
};

/// Whether an operation is large enough for that.
bool is_autotuned(double multiplications);

/// The faster is prepared last. It is remembered for any number of threads, so that the bits stay the same.
void choose_kernel(const KernelChoice& choice, const Resources& resources);

/// The shortest of a few runs.
double seconds_of(const std::function<void()>& run);

/// For tests: sets the multiplications from which an operation is autotuned, and returns the old number.
double set_least_autotuned(double multiplications);

}  // namespace weft::cpu
