#include "backends/vulkan/api.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <mutex>
#include <utility>
#include <variant>

#include "core/check.hpp"
#include "core/environment.hpp"

namespace weft::vulkan {
namespace {

#ifdef __APPLE__
// The system's loader does not search Homebrew's folders. MoltenVK also works without Vulkan's loader.
constexpr std::array loader_names{
    "libvulkan.1.dylib", "/opt/homebrew/lib/libvulkan.1.dylib", "/usr/local/lib/libvulkan.1.dylib",
    "libMoltenVK.dylib", "/opt/homebrew/lib/libMoltenVK.dylib", "/usr/local/lib/libMoltenVK.dylib"};
constexpr std::string_view install_loader = "Run: brew install molten-vk vulkan-loader";
constexpr std::string_view install_driver = "Run: brew install molten-vk";
#else
constexpr std::array loader_names{"libvulkan.so.1"};
constexpr std::string_view install_loader = "Run: sudo apt-get install libvulkan1";
constexpr std::string_view install_driver =
    "For an AMD or Intel GPU, run: sudo apt-get install mesa-vulkan-drivers. NVIDIA's comes with the card's "
    "driver.";
#endif

struct Complaints {
  std::mutex mutex;
  std::string text;
};
Complaints& complaints() {
  static Complaints& all = *new Complaints;
  return all;
}

VKAPI_ATTR VkBool32 VKAPI_CALL note_complaint(VkDebugUtilsMessageSeverityFlagBitsEXT /*severity*/,
                                              VkDebugUtilsMessageTypeFlagsEXT /*kind*/,
                                              const VkDebugUtilsMessengerCallbackDataEXT* data,
                                              void* /*own*/) {
  const std::lock_guard lock(complaints().mutex);
  complaints().text += fmt::format("\n{}", data->pMessage);
  return VK_FALSE;
}

PFN_vkGetInstanceProcAddr open_loader() {
  for (const char* name : loader_names) {
    void* handle = dlopen(name, RTLD_LAZY | RTLD_LOCAL);
    if (void* entry = handle != nullptr ? dlsym(handle, "vkGetInstanceProcAddr") : nullptr)
      return reinterpret_cast<PFN_vkGetInstanceProcAddr>(entry);
  }
  fail<DeviceError>("Vulkan's loader, {}, was not found. {}", loader_names[0], install_loader);
}

// Drivers read these when they start, and the user's own values win.
void set_driver_defaults() {
#ifdef __APPLE__
  setenv("MVK_CONFIG_FAST_MATH_ENABLED", "0", 0);  // it would lose NaN and the order of sums
  setenv("MVK_CONFIG_LOG_LEVEL", "1", 0);
#else
  // Without a display, Mesa's layer that orders the GPUs only prints errors.
  if (environment("XDG_RUNTIME_DIR").empty()) setenv("NODEVICE_SELECT", "1", 0);
#endif
}

template <class Function>
Function found(PFN_vkGetInstanceProcAddr find, VkInstance instance, const char* name) {
  const PFN_vkVoidFunction function = find(instance, name);
  if (function == nullptr)
    fail<DeviceError>("Vulkan's loader has no {}; weft needs Vulkan 1.2. {}", name, install_loader);
  return reinterpret_cast<Function>(function);
}
#define WEFT_FIND(instance, name) found<PFN_vk##name>(find, instance, "vk" #name)

VkInstance create_instance(PFN_vkGetInstanceProcAddr find) {
  const VkApplicationInfo application{
      .sType = VK_STRUCTURE_TYPE_APPLICATION_INFO, .pEngineName = "weft", .apiVersion = VK_API_VERSION_1_2};
  VkInstanceCreateInfo info{.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                            .pApplicationInfo = &application};
  std::vector<const char*> extensions;
  // Without this, the loader hides MoltenVK.
  const char* portability = "VK_KHR_portability_enumeration";
  if (has_extension(
          listed<VkExtensionProperties>(WEFT_FIND(nullptr, EnumerateInstanceExtensionProperties), nullptr),
          portability)) {
    extensions.push_back(portability);
    info.flags = 1;
  }
  const char* layer = "VK_LAYER_KHRONOS_validation";
  const VkValidationFeatureEnableEXT hazards = VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT;
  const VkValidationFeaturesEXT features{.sType = VK_STRUCTURE_TYPE_VALIDATION_FEATURES_EXT,
                                         .enabledValidationFeatureCount = 1,
                                         .pEnabledValidationFeatures = &hazards};
  if (is_checking()) {
    extensions.insert(extensions.end(),
                      {VK_EXT_DEBUG_UTILS_EXTENSION_NAME, VK_EXT_VALIDATION_FEATURES_EXTENSION_NAME});
    info.pNext = &features;
    info.enabledLayerCount = 1;
    info.ppEnabledLayerNames = &layer;
  }
  info.enabledExtensionCount = static_cast<uint32_t>(extensions.size());
  info.ppEnabledExtensionNames = extensions.data();
  VkInstance instance = nullptr;
  const VkResult result = WEFT_FIND(nullptr, CreateInstance)(&info, nullptr, &instance);
  if (result == VK_ERROR_INCOMPATIBLE_DRIVER)
    fail<DeviceError>("Vulkan's loader found no driver. {}", install_driver);
  if (result == VK_ERROR_LAYER_NOT_PRESENT)
    fail<DeviceError>("WEFT_VULKAN_CHECK needs Vulkan's validation layers. Run: scripts/setup.sh test");
  check(result, "start");
  return instance;
}

Api start() {
  set_driver_defaults();
  const PFN_vkGetInstanceProcAddr find = open_loader();
  Api api{.instance = create_instance(find)};
#define WEFT_BIND(name) api.name = WEFT_FIND(api.instance, name);
  WEFT_VULKAN_FUNCTIONS(WEFT_BIND)
#undef WEFT_BIND
  if (is_checking()) {
    const VkDebugUtilsMessengerCreateInfoEXT info{
        .sType = VK_STRUCTURE_TYPE_DEBUG_UTILS_MESSENGER_CREATE_INFO_EXT,
        .messageSeverity =
            VK_DEBUG_UTILS_MESSAGE_SEVERITY_WARNING_BIT_EXT | VK_DEBUG_UTILS_MESSAGE_SEVERITY_ERROR_BIT_EXT,
        .messageType = VK_DEBUG_UTILS_MESSAGE_TYPE_VALIDATION_BIT_EXT,
        .pfnUserCallback = note_complaint};
    VkDebugUtilsMessengerEXT messenger{};
    check(WEFT_FIND(api.instance, CreateDebugUtilsMessengerEXT)(api.instance, &info, nullptr, &messenger),
          "start validation");
  }
  return api;
}
#undef WEFT_FIND

}  // namespace

const Api& vk() {
  static const auto& started = *new std::variant<Api, std::string>([]() -> std::variant<Api, std::string> {
    try {
      return start();
    } catch (const DeviceError& error) {
      return error.what();
    }
  }());
  if (const auto* problem = std::get_if<std::string>(&started)) throw DeviceError(*problem);
  return std::get<Api>(started);
}

void check(VkResult result, std::string_view action) {
  if (result >= 0) return;
  raise_complaints();
  if (result == VK_ERROR_OUT_OF_HOST_MEMORY || result == VK_ERROR_OUT_OF_DEVICE_MEMORY)
    fail<MemoryError>("Vulkan's driver had no memory left to {}.", action);
  if (result == VK_ERROR_DEVICE_LOST) {
    fail<DeviceError>(
        "the GPU was lost while Vulkan tried to {}. A GPU that drives a display stops kernels that take "
        "seconds, which a smaller batch avoids. Start the program again.",
        action);
  }
  fail<DeviceError>("Vulkan could not {} (VkResult {}).", action, static_cast<int>(result));
}

std::string_view driver_remedy() { return install_driver; }

bool is_checking() {
  static const bool checking = environment_switch("WEFT_VULKAN_CHECK", false);
  return checking;
}

void raise_complaints() {
  if (!is_checking()) return;
  const std::lock_guard lock(complaints().mutex);
  if (!complaints().text.empty())
    fail<DeviceError>("Vulkan's validation layers found a bug in weft:{}",
                      std::exchange(complaints().text, ""));
}

bool has_extension(const std::vector<VkExtensionProperties>& extensions, std::string_view name) {
  return std::ranges::any_of(extensions,
                             [&](const VkExtensionProperties& each) { return each.extensionName == name; });
}

}  // namespace weft::vulkan
