#include "backends/cpu/run/autotune.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <chrono>

#include "backends/cpu/onednn/kernels.hpp"
#include "backends/cpu/run/machine.hpp"
#include "runtime/autotune.hpp"

namespace weft::cpu {
namespace {

// Some milliseconds of work. A smaller program never opens the library.
std::atomic<double> least_autotuned = 1 << 27;

}  // namespace

bool is_autotuned(double multiplications) { return multiplications >= least_autotuned; }

void choose_kernel(const KernelChoice& choice, const Resources& resources) {
  if (!is_autotuned(choice.multiplications) || resources.mode == MathMode::pedantic ||
      onednn::version().empty()) {
    choice.prepare(false);
    return;
  }
  runtime::autotune({.title = choice.title(),
                     .key = fmt::format("{} on {}, {}, oneDNN {}", choice.geometry, processor_name(),
                                        resources.simd.name, onednn::version()),
                     .candidates = [] { return std::vector<std::string>{"weft", "oneDNN"}; },
                     .prepare =
                         [&](const std::string& name) {
                           return choice.prepare(name == "oneDNN") ? std::optional<int64_t>(0) : std::nullopt;
                         },
                     .time = choice.seconds});
}

double seconds_of(const std::function<void()>& run) {
  constexpr int least_runs = 2, most_runs = 6;
  constexpr double enough_seconds = 0.04;
  std::vector<double> times;
  for (double total = 0; times.size() < least_runs || (times.size() < most_runs && total < enough_seconds);) {
    const auto start = std::chrono::steady_clock::now();
    run();
    total +=
        times.emplace_back(std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
  return std::ranges::min(times);
}

double set_least_autotuned(double multiplications) { return least_autotuned.exchange(multiplications); }

}  // namespace weft::cpu
