#include "backends/registry.hpp"

#include <pthread.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <mutex>

#include "backends/best_gpu.hpp"
#include "backends/cpu/backend.hpp"
#include "backends/cuda/backend.hpp"
#include "backends/vulkan/backend.hpp"
#include "core/check.hpp"

namespace weft {
namespace {

constexpr int most_cards = 64;

// The CPU, CUDA's cards, then Vulkan's. They are never destroyed, since tensors in static storage may outlive
// anything.
std::array<std::atomic<runtime::Backend*>, 1 + 2 * most_cards> backends;
std::array<std::atomic<bool>, most_cards> is_known_metal;
std::mutex starting;

bool is_vulkan(Device device) {
  return device.kind() == Device::Kind::vulkan || device.kind() == Device::Kind::metal;
}

std::unique_ptr<runtime::Backend> start(Device device) {
  if (device.kind() == Device::Kind::cpu) return cpu::make_backend();
  // A forked child that asks for a GPU again is told why it cannot have it.
  [[maybe_unused]] static const int registered =
      pthread_atfork(nullptr, nullptr, [] { std::fill(backends.begin() + 1, backends.end(), nullptr); });
  if (!is_vulkan(device)) return cuda::make_backend(device.index());
  vulkan::check_usable(device);
  return vulkan::make_backend(device.index());
}

}  // namespace

runtime::Backend& backend_for(Device device) {
  if (device.index() < 0 || device.index() >= most_cards) {
    fail<DeviceError>("there is no device {}. `weft devices` lists those that there are.", device.name());
  }
  const int place = device.kind() == Device::Kind::cpu ? 0 : 1 + device.index();
  std::atomic<runtime::Backend*>& backend = backends[place + (is_vulkan(device) ? most_cards : 0)];
  // The two names share a back end, but only some GPUs answer to both.
  if (device.kind() == Device::Kind::metal && !is_known_metal[device.index()]) {
    vulkan::check_usable(device);
    is_known_metal[device.index()] = true;
  }
  if (backend.load(std::memory_order_acquire) == nullptr) {
    const std::lock_guard lock(starting);
    if (backend == nullptr) backend = start(device).release();
  }
  return *backend;
}

std::vector<runtime::Backend*> started_backends() {
  std::vector<runtime::Backend*> started;
  for (runtime::Backend* backend : backends) {
    if (backend != nullptr) started.push_back(backend);
  }
  return started;
}

std::vector<DeviceReport> device_reports(bool in_full) {
  std::vector<DeviceReport> reports = cuda::reports(in_full);
  reports.insert(reports.begin(), cpu::report());
  for (DeviceReport& report : vulkan::reports()) reports.push_back(std::move(report));
  return reports;
}

std::optional<Gpu> best_gpu() {
  const std::optional<Gpu> card = cuda::best_hardware();
  return card ? card : vulkan::best_hardware();
}

}  // namespace weft
