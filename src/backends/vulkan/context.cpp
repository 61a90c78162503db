#include "backends/vulkan/context.hpp"

namespace weft::vulkan {

Context::Context(const Adapter& chosen) : adapter(chosen) {
  VkPhysicalDeviceSubgroupSizeControlFeaturesEXT subgroups{
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_FEATURES_EXT,
      .computeFullSubgroups = VK_TRUE};
  VkPhysicalDeviceVulkan12Features of_1_2{.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES,
                                          .pNext = adapter.has_full_subgroups ? &subgroups : nullptr,
                                          .storageBuffer8BitAccess = VK_TRUE,
                                          .shaderInt8 = VK_TRUE,
                                          .bufferDeviceAddress = VK_TRUE};
  const VkPhysicalDeviceVulkan11Features of_1_1{
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES,
      .pNext = &of_1_2,
      .storageBuffer16BitAccess = VK_TRUE};
  const VkPhysicalDeviceFeatures features{.shaderFloat64 = adapter.glsl.has_float64 ? VK_TRUE : VK_FALSE,
                                          .shaderInt64 = VK_TRUE,
                                          .shaderInt16 = VK_TRUE};
  const float priority = 1;
  const VkDeviceQueueCreateInfo queues{.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                       .queueFamilyIndex = adapter.queue_family,
                                       .queueCount = 1,
                                       .pQueuePriorities = &priority};
  const VkDeviceCreateInfo info{.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                                .pNext = &of_1_1,
                                .queueCreateInfoCount = 1,
                                .pQueueCreateInfos = &queues,
                                .enabledExtensionCount = static_cast<uint32_t>(adapter.extensions.size()),
                                .ppEnabledExtensionNames = adapter.extensions.data(),
                                .pEnabledFeatures = &features};
  check(vk().CreateDevice(adapter.handle, &info, nullptr, &device), "open the GPU");
  vk().GetDeviceQueue(device, adapter.queue_family, 0, &queue);

  const VkPushConstantRange pushed{VK_SHADER_STAGE_COMPUTE_BIT, 0,
                                   static_cast<uint32_t>(adapter.glsl.push_bytes)};
  const VkPipelineLayoutCreateInfo layout_info{.sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                               .pushConstantRangeCount = 1,
                                               .pPushConstantRanges = &pushed};
  check(vk().CreatePipelineLayout(device, &layout_info, nullptr, &layout), "lay out the kernels' arguments");
}

}  // namespace weft::vulkan
