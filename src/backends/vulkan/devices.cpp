// The names of Vulkan's GPUs, and what `weft devices` says of them.
#include <fmt/ranges.h>

#include "backends/vulkan/adapter.hpp"
#include "backends/vulkan/backend.hpp"
#include "backends/vulkan/translate.hpp"
#include "core/check.hpp"

namespace weft::vulkan {
namespace {

DeviceReport report(const Adapter& adapter, int index) {
  int64_t memory = 0;
  for (const VkMemoryHeap& heap : std::span(adapter.memory.memoryHeaps, adapter.memory.memoryHeapCount)) {
    if ((heap.flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT) != 0)
      memory = std::max(memory, static_cast<int64_t>(heap.size));
  }
  DeviceReport result{.name = device_of(adapter, index).name(),
                      .problem = adapter.problem.empty() ? compiler_problem() : adapter.problem};
  result.usable = result.problem.empty();
  result.description = fmt::format("{}, {} MiB{}{}; {}", adapter.name, memory >> 20,
                                   adapter.is_unified ? " shared with the host" : "",
                                   adapter.glsl.has_float64 ? "" : ", no float64", adapter.driver);
  if (result.usable && adapter.glsl.is_software)
    result.problem =
        fmt::format("This is software, far slower than cpu, and auto never picks it. {}", driver_remedy());
  return result;
}

[[noreturn]] void raise_no_metal(std::string_view reason) {
  std::vector<std::string> usable;
  for (const DeviceReport& each : device_reports()) {
    if (each.usable) usable.push_back(each.name);
  }
  fail<DeviceError>("metal is a Mac's GPU, reached through MoltenVK, and {}. The devices here are {}.",
                    reason, fmt::join(usable, ", "));
}

}  // namespace

void check_usable(Device device) {
  const bool wants_metal = device.kind() == Device::Kind::metal;
#ifndef __APPLE__
  if (wants_metal && !reports()[0].name.starts_with("metal")) raise_no_metal("this is no Mac");
#endif
  const std::vector<Adapter>& all = adapters();
  if (device.index() >= std::ssize(all))
    fail<DeviceError>("there is no device {}: Vulkan finds {} here. `weft devices` lists them.",
                      device.name(), all.size());
  const Adapter& adapter = all[device.index()];
  if (const DeviceReport found = report(adapter, device.index()); !found.usable)
    throw DeviceError(found.problem);
  if (wants_metal && !adapter.is_metal) raise_no_metal(fmt::format("{} has another driver", adapter.name));
}

std::optional<Gpu> best_hardware() {
  const DeviceReport first = reports()[0];
  if (!first.usable || adapters()[0].glsl.is_software) return std::nullopt;
  const Adapter& adapter = adapters()[0];
  // Vulkan does not say how slow float64 is. This is usual for a card that drives a display.
  return Gpu{Device(first.name), adapter.equivalent_processors, adapter.glsl.has_float64 ? 32 : 0, false};
}

std::vector<DeviceReport> reports() {
  try {
    std::vector<DeviceReport> all;
    for (const Adapter& adapter : adapters()) all.push_back(report(adapter, static_cast<int>(all.size())));
    return all;
  } catch (const DeviceError& error) {
#ifdef __APPLE__
    return {{.name = "metal", .problem = error.what()}};
#else
    return {{.name = "vulkan", .problem = error.what()}};
#endif
  }
}

}  // namespace weft::vulkan
