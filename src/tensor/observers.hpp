// What watches the programs that a thread runs: a profile, the search for NaN, and NVIDIA's tools.
#pragma once

#include <chrono>
#include <map>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "weft/device.hpp"
#include "weft/profile.hpp"

namespace weft::detail {

/// The kernels that ran while a Profile was open.
struct Recording {
  /// A trace keeps this many; the totals go on.
  static constexpr size_t most_events = 1 << 20;

  struct Event {
    size_t kernel;
    double start, seconds;  // from `began`
  };

  void add(const KernelProfile& call, double start);

  std::chrono::steady_clock::time_point began = std::chrono::steady_clock::now();
  std::mutex mutex;
  bool is_open = true;
  std::vector<KernelProfile> kernels;
  std::map<std::string, size_t> places;  // in `kernels`
  std::vector<Event> events;
};

struct Observers {
  std::vector<std::shared_ptr<Recording>> recordings;
  int nan_detectors = 0;
};

/// This thread's, less the recordings that have been closed.
Observers& observers();
/// To be called before this thread's first observer is added.
void expect_observers();

/// Quick while no thread has ever been observed.
bool is_observed();

}  // namespace weft::detail
