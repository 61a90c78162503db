// Vulkan's functions. The loader is opened at run time, so that one build runs with or without it.
#pragma once

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>

#include <string>
#include <vector>

#include "runtime/fork_guard.hpp"

namespace weft::vulkan {

// clang-format off
#define WEFT_VULKAN_FUNCTIONS(X) \
  X(EnumeratePhysicalDevices) X(EnumerateDeviceExtensionProperties) X(GetPhysicalDeviceProperties) \
  X(GetPhysicalDeviceProperties2) X(GetPhysicalDeviceFeatures2) X(GetPhysicalDeviceMemoryProperties) \
  X(GetPhysicalDeviceQueueFamilyProperties) X(CreateDevice) X(GetDeviceQueue) X(QueueSubmit) \
  X(CreateBuffer) X(DestroyBuffer) X(GetBufferMemoryRequirements) X(GetBufferDeviceAddress) \
  X(AllocateMemory) X(FreeMemory) X(BindBufferMemory) X(MapMemory) \
  X(CreateShaderModule) X(DestroyShaderModule) X(CreatePipelineLayout) X(CreateComputePipelines) \
  X(CreatePipelineCache) X(DestroyPipelineCache) X(GetPipelineCacheData) \
  X(CreateCommandPool) X(AllocateCommandBuffers) X(BeginCommandBuffer) X(EndCommandBuffer) \
  X(CmdBindPipeline) X(CmdPushConstants) X(CmdDispatch) X(CmdPipelineBarrier) X(CmdCopyBuffer) \
  X(CreateQueryPool) X(DestroyQueryPool) X(CmdResetQueryPool) X(CmdWriteTimestamp) X(GetQueryPoolResults) \
  X(CreateFence) X(ResetFences) X(GetFenceStatus) X(WaitForFences)
// clang-format on

struct Api {
  runtime::ForkGuard forks;
  VkInstance instance = nullptr;
#define WEFT_DECLARE(name) PFN_vk##name name = nullptr;
  WEFT_VULKAN_FUNCTIONS(WEFT_DECLARE)
#undef WEFT_DECLARE
};

/// Raises a DeviceError, with the remedy, if there is no loader or no driver.
const Api& vk();

/// Raises a DeviceError on failure.
void check(VkResult result, std::string_view action);

/// What to install when the loader finds no GPU.
std::string_view driver_remedy();

/// WEFT_VULKAN_CHECK: the validation layers run, and every kernel must also suit Metal.
bool is_checking();
/// Raises a DeviceError with what the validation layers have said since the last call.
void raise_complaints();

/// The list that a function of Vulkan gives when it is called once for the count and once for the items.
template <class Item, class Function, class... Args>
std::vector<Item> listed(Function function, Args... args) {
  uint32_t count = 0;
  function(args..., &count, nullptr);
  std::vector<Item> items(count);
  function(args..., &count, items.data());
  items.resize(count);
  return items;
}

bool has_extension(const std::vector<VkExtensionProperties>& extensions, std::string_view name);

}  // namespace weft::vulkan
