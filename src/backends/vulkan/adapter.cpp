#include "backends/vulkan/adapter.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <tuple>
#include <utility>

#include "backends/vulkan/metal.hpp"
#include "core/bytes.hpp"
#include "core/check.hpp"
#include "core/environment.hpp"

namespace weft::vulkan {
namespace {

constexpr uint32_t apple_vendor = 0x106b;
// Vulkan does not say how many multiprocessors there are. Apple's GPUs have from 7 to 80.
constexpr int usual_processors = 32;

// What Vulkan says of a device. The structures point to each other.
struct Facts {
  explicit Facts(VkPhysicalDevice device)
      : extensions(listed<VkExtensionProperties>(vk().EnumerateDeviceExtensionProperties, device, nullptr)) {
    const auto ask = [](auto& list, auto& item) { item.pNext = std::exchange(list.pNext, &item); };
    ask(properties, of_1_1);
    ask(properties, of_1_2);
    if (has_extension(extensions, VK_NV_SHADER_SM_BUILTINS_EXTENSION_NAME)) ask(properties, nvidia);
    if (has_extension(extensions, VK_AMD_SHADER_CORE_PROPERTIES_EXTENSION_NAME)) ask(properties, amd);
    vk().GetPhysicalDeviceProperties2(device, &properties);
    ask(features, has_1_1);
    ask(features, has_1_2);
    if (has_extension(extensions, VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME)) ask(features, subgroups);
    vk().GetPhysicalDeviceFeatures2(device, &features);
  }
  Facts(const Facts&) = delete;
  Facts& operator=(const Facts&) = delete;

  std::vector<VkExtensionProperties> extensions;
  VkPhysicalDeviceProperties2 properties{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2};
  VkPhysicalDeviceVulkan11Properties of_1_1{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES};
  // NOLINTNEXTLINE(bugprone-invalid-enum-default-initialization): the driver fills it
  VkPhysicalDeviceVulkan12Properties of_1_2{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_PROPERTIES};
  VkPhysicalDeviceShaderSMBuiltinsPropertiesNV nvidia{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_SM_BUILTINS_PROPERTIES_NV};
  VkPhysicalDeviceShaderCorePropertiesAMD amd{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_CORE_PROPERTIES_AMD};
  VkPhysicalDeviceFeatures2 features{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2};
  VkPhysicalDeviceVulkan11Features has_1_1{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES};
  VkPhysicalDeviceVulkan12Features has_1_2{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES};
  VkPhysicalDeviceSubgroupSizeControlFeaturesEXT subgroups{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_FEATURES_EXT};
};

std::string missing_features(const Facts& facts) {
  const VkPhysicalDeviceLimits& limits = facts.properties.properties.limits;
  const std::initializer_list<std::pair<bool, std::string_view>> needs{
      {facts.has_1_2.bufferDeviceAddress != 0, "buffer device addresses"},
      {facts.features.features.shaderInt64 != 0, "64-bit integers"},
      {facts.features.features.shaderInt16 != 0 && facts.has_1_1.storageBuffer16BitAccess != 0,
       "16-bit integers"},
      {facts.has_1_2.shaderInt8 != 0 && facts.has_1_2.storageBuffer8BitAccess != 0, "8-bit integers"},
      {std::min(limits.maxComputeWorkGroupInvocations, limits.maxComputeWorkGroupSize[0]) >=
           gpu::block_threads,
       "workgroups of 256 threads"},
      {limits.maxComputeSharedMemorySize >= metal_shared_bytes, "32 KiB of shared memory"}};
  std::vector<std::string_view> missing;
  for (const auto& [has, name] : needs) {
    if (!has) missing.push_back(name);
  }
  return fmt::format("{}", fmt::join(missing, ", "));
}

// A queue that can also draw is the one that drivers make quickest.
uint32_t compute_family(VkPhysicalDevice device) {
  const auto families = listed<VkQueueFamilyProperties>(vk().GetPhysicalDeviceQueueFamilyProperties, device);
  const auto computes = [](const VkQueueFamilyProperties& family) {
    return (family.queueFlags & VK_QUEUE_COMPUTE_BIT) != 0;
  };
  return static_cast<uint32_t>(std::ranges::find_if(families, computes) - families.begin());
}

gpu::GlslOptions glsl_options(const Adapter& adapter, const Facts& facts) {
  const VkPhysicalDeviceProperties& properties = facts.properties.properties;
  // Metal picks the width of a kernel's subgroups by itself on GPUs other than Apple's.
  const bool shuffles = adapter.has_full_subgroups &&
                        (facts.of_1_1.subgroupSupportedOperations & VK_SUBGROUP_FEATURE_SHUFFLE_BIT) != 0 &&
                        (!adapter.is_metal || properties.vendorID == apple_vendor);
  const VkPhysicalDeviceVulkan12Properties& modes = facts.of_1_2;
  const bool denormals = modes.denormBehaviorIndependence != VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_NONE;
  return {.shuffle_lanes =
              shuffles ? std::min(static_cast<int>(facts.of_1_1.subgroupSize), gpu::warp_threads) : 1,
          .push_bytes = static_cast<int>(std::min(properties.limits.maxPushConstantsSize, 1024U)),
          .shared_bytes = static_cast<int>(std::min(properties.limits.maxComputeSharedMemorySize, 64U << 10)),
          .has_float64 = facts.features.features.shaderFloat64 != 0,
          .keeps_specials = {modes.shaderSignedZeroInfNanPreserveFloat32 != 0,
                             modes.shaderSignedZeroInfNanPreserveFloat64 != 0},
          .keeps_denormals = {denormals && modes.shaderDenormPreserveFloat32 != 0,
                              denormals && modes.shaderDenormPreserveFloat64 != 0},
          .unrolls = adapter.type != VK_PHYSICAL_DEVICE_TYPE_CPU,
          .is_software = adapter.type == VK_PHYSICAL_DEVICE_TYPE_CPU};
}

Adapter describe(VkPhysicalDevice device) {
  VkPhysicalDeviceProperties properties;
  vk().GetPhysicalDeviceProperties(device, &properties);
  Adapter adapter{.handle = device, .name = properties.deviceName, .type = properties.deviceType};
  if (properties.apiVersion < VK_API_VERSION_1_2) {
    adapter.problem = fmt::format("{} has a driver older than Vulkan 1.2. Update it.", adapter.name);
    return adapter;
  }
  const Facts facts(device);
  adapter.is_metal = facts.of_1_2.driverID == VK_DRIVER_ID_MOLTENVK;
  adapter.driver = fmt::format("{} {}", facts.of_1_2.driverName, facts.of_1_2.driverInfo);
  adapter.identity = fmt::format("{}, {}, {:02x}", adapter.name, adapter.driver,
                                 fmt::join(properties.pipelineCacheUUID, ""));
  if (const std::string missing = missing_features(facts); !missing.empty()) {
    adapter.problem = fmt::format(
        "{} lacks {}. {}", adapter.name, missing,
        adapter.is_metal ? "Metal needs macOS 13 and MoltenVK 1.2.7, or later." : "A newer driver may help.");
  }
  adapter.has_full_subgroups = facts.subgroups.computeFullSubgroups != 0;
  if (adapter.has_full_subgroups) adapter.extensions.push_back(VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME);
  // A device that has it must have it enabled.
  if (const char* subset = "VK_KHR_portability_subset"; has_extension(facts.extensions, subset))
    adapter.extensions.push_back(subset);
  adapter.glsl = glsl_options(adapter, facts);
  const uint32_t counted = facts.nvidia.shaderSMCount + facts.amd.shaderEngineCount *
                                                            facts.amd.shaderArraysPerEngineCount *
                                                            facts.amd.computeUnitsPerShaderArray;
  adapter.processors = counted > 0 ? static_cast<int>(counted) : usual_processors;
  // AMD's units have half the lanes. The least of Apple's GPUs has 7 cores, and other integrated ones are
  // smaller.
  const int least = properties.vendorID == apple_vendor                    ? 7
                    : adapter.type == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU ? 16
                                                                           : 2;
  const auto known = static_cast<int>(facts.nvidia.shaderSMCount > 0 ? counted : counted / 2);
  adapter.equivalent_processors = known > 0 ? known : least;
  adapter.most_blocks = properties.limits.maxComputeWorkGroupCount[0];
  adapter.largest_allocation =
      static_cast<int64_t>(std::min<uint64_t>(facts.of_1_1.maxMemoryAllocationSize, INT64_MAX));
  adapter.largest_allocation =
      std::min(adapter.largest_allocation, environment_bytes("WEFT_VULKAN_ALLOCATION").value_or(INT64_MAX));
  vk().GetPhysicalDeviceMemoryProperties(device, &adapter.memory);
  adapter.is_unified = (adapter.type == VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU || adapter.glsl.is_software) &&
                       environment_switch("WEFT_VULKAN_UNIFIED", true);
  adapter.queue_family = compute_family(device);
  if (environment_switch("WEFT_VULKAN_AS_METAL", false)) {
    adapter.is_metal = true;
    adapter.glsl.has_float64 = false;
    adapter.glsl.shared_bytes = metal_shared_bytes;
  }
  return adapter;
}

std::vector<Adapter> find_adapters() {
  std::vector<Adapter> all;
  for (VkPhysicalDevice device : listed<VkPhysicalDevice>(vk().EnumeratePhysicalDevices, vk().instance))
    all.push_back(describe(device));
  std::ranges::stable_sort(all, {}, [](const Adapter& adapter) {
    return std::tuple(!adapter.problem.empty(), adapter.glsl.is_software,
                      adapter.type != VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU);
  });
  // Beside a real GPU, software would only be taken for a second one.
  if (!all.empty() && all[0].problem.empty() && !all[0].glsl.is_software)
    std::erase_if(all, [](const Adapter& adapter) { return adapter.glsl.is_software; });
  return all;
}

}  // namespace

const std::vector<Adapter>& adapters() {
  vk().forks.check();
  static const auto& all = *new std::vector<Adapter>(find_adapters());
  if (all.empty()) fail<DeviceError>("Vulkan's drivers found no GPU. {}", driver_remedy());
  return all;
}

}  // namespace weft::vulkan
