#include "tensor/observers.hpp"

#include <fmt/format.h>

#include <atomic>

#include "backends/cuda/driver/nvtx.hpp"

namespace weft::detail {
namespace {

std::atomic<bool> any_observers = cuda::is_tool_attached();

}  // namespace

void Recording::add(const KernelProfile& call, double start) {
  const std::string key =
      fmt::format("{} {} {} {}", call.device.name(), call.bytes, call.operations, call.name);
  const std::lock_guard lock(mutex);
  if (!is_open) return;
  const auto [place, is_new] = places.try_emplace(key, kernels.size());
  if (is_new) kernels.push_back({.name = call.name, .device = call.device});
  KernelProfile& total = kernels[place->second];
  total.calls += call.calls;
  total.seconds += call.seconds;
  total.bytes += call.bytes;
  total.operations += call.operations;
  if (events.size() < most_events) events.push_back({place->second, start, call.seconds});
}

Observers& observers() {
  thread_local Observers own;
  std::erase_if(own.recordings, [](const std::shared_ptr<Recording>& recording) {
    const std::lock_guard lock(recording->mutex);
    return !recording->is_open;
  });
  return own;
}

void expect_observers() { any_observers = true; }

bool is_observed() {
  if (!any_observers.load(std::memory_order_relaxed)) return false;
  const Observers& own = observers();
  return !own.recordings.empty() || own.nan_detectors > 0 || cuda::is_tool_attached();
}

}  // namespace weft::detail
