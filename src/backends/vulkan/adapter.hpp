// The GPUs that Vulkan offers, and what each can do.
#pragma once

#include "backends/gpu/dialects/glsl/dialect.hpp"
#include "backends/vulkan/api.hpp"
#include "weft/device.hpp"

namespace weft::vulkan {

struct Adapter {
  VkPhysicalDevice handle = nullptr;
  std::string name, driver;
  std::string identity;  // of all that compiled pipelines and their times depend on
  std::string problem;   // why it cannot be used
  VkPhysicalDeviceType type = VK_PHYSICAL_DEVICE_TYPE_OTHER;
  bool is_metal = false;

  gpu::GlslOptions glsl;
  int processors = 0;
  int equivalent_processors = 0;  // a low guess at how many of NVIDIA's would be as fast
  int64_t most_blocks = 0;        // of one dispatch
  int64_t largest_allocation = 0;
  VkPhysicalDeviceMemoryProperties memory{};
  /// Whether tensors lie in memory that the host reaches as fast as its own.
  bool is_unified = false;

  uint32_t queue_family = 0;
  std::vector<const char*> extensions;  // to enable
  bool has_full_subgroups = false;
};

/// The best first: usable ones, and among those separate cards, then integrated GPUs, or else software.
/// Raises a DeviceError, with the remedy, if there is none.
const std::vector<Adapter>& adapters();

/// The name under which it is listed.
inline Device device_of(const Adapter& adapter, int index) {
  return Device(adapter.is_metal ? Device::Kind::metal : Device::Kind::vulkan, index);
}

}  // namespace weft::vulkan
