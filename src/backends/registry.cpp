#include "backends/registry.hpp"

#include <array>
#include <atomic>
#include <mutex>

#include "backends/cpu/backend.hpp"
#include "backends/cuda/backend.hpp"
#include "core/check.hpp"

namespace weft {
namespace {

constexpr int most_cards = 64;

// The CPU, then the cards. They are never destroyed, since tensors in static storage may outlive anything.
std::array<std::atomic<compiler::Backend*>, 1 + most_cards> backends;
std::mutex starting;

}  // namespace

compiler::Backend& backend_for(Device device) {
  const bool is_cpu = device.kind() == Device::Kind::cpu;
  if (device.kind() > Device::Kind::cuda || device.index() < 0 || device.index() >= most_cards) {
    fail<DeviceError>("there is no device {}. `weft devices` lists those that there are.", device.name());
  }
  std::atomic<compiler::Backend*>& backend = backends[is_cpu ? 0 : 1 + device.index()];
  if (backend.load(std::memory_order_acquire) == nullptr) {
    const std::lock_guard lock(starting);
    if (backend == nullptr)
      backend = (is_cpu ? cpu::make_backend() : cuda::make_backend(device.index())).release();
  }
  return *backend;
}

std::vector<compiler::Backend*> started_backends() {
  std::vector<compiler::Backend*> started;
  for (compiler::Backend* backend : backends) {
    if (backend != nullptr) started.push_back(backend);
  }
  return started;
}

std::vector<DeviceReport> device_reports() {
  std::vector<DeviceReport> reports = cuda::reports();
  reports.insert(reports.begin(), cpu::report());
  return reports;
}

}  // namespace weft
