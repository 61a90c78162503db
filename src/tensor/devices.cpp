#include <cstdlib>

#include "backends/registry.hpp"
#include "tensor/context.hpp"

namespace weft {
namespace {

int64_t packed(Device device) { return static_cast<int64_t>(device.kind()) + 256 * int64_t{device.index()}; }

const detail::Setting& default_setting() {
  static const auto& setting = *new detail::Setting([] {
    const char* name = std::getenv("WEFT_DEVICE");
    return packed(name != nullptr && *name != '\0' ? Device(name) : Device());
  }());
  return setting;
}

}  // namespace

std::vector<Device> devices() {
  std::vector<Device> usable;
  for (const DeviceReport& report : device_reports()) {
    if (report.usable) usable.emplace_back(report.name);
  }
  return usable;
}

Device default_device() {
  const int64_t value = default_setting().get();
  return Device(static_cast<Device::Kind>(value % 256), static_cast<int>(value / 256));
}

void set_default_device(Device device) {
  backend_for(device);
  default_setting().set(packed(device));
}

void synchronize() {
  for (runtime::Backend* backend : started_backends()) backend->synchronize();
}

detail::Placement detail::placement_for(std::optional<Device> device) {
  return {device ? *device : default_device(), device.has_value()};
}

}  // namespace weft
