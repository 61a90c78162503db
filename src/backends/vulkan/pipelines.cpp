#include "backends/vulkan/pipelines.hpp"

#include <set>

#include "backends/vulkan/metal.hpp"
#include "backends/vulkan/translate.hpp"
#include "core/check.hpp"
#include "core/counters.hpp"
#include "runtime/parallel.hpp"

namespace weft::vulkan {
namespace {

template <class Handle, class Destroy>
struct Owned {
  Owned(VkDevice owner, Destroy destroyer) : device(owner), destroy(destroyer) {}
  Owned(const Owned&) = delete;
  Owned& operator=(const Owned&) = delete;
  ~Owned() { destroy(device, handle, nullptr); }

  VkDevice device;
  Destroy destroy;
  Handle handle{};
};

std::string contents_of(VkDevice device, VkPipelineCache cache) {
  size_t size = 0;
  vk().GetPipelineCacheData(device, cache, &size, nullptr);
  std::string bytes(size, '\0');
  return vk().GetPipelineCacheData(device, cache, &size, bytes.data()) == VK_SUCCESS ? bytes.substr(0, size)
                                                                                     : "";
}

}  // namespace

Pipelines::Pipelines(const Context& context)
    : context_(context), cache_(runtime::cache_folder()), compiler_(compiler_identity()) {}

// Each kernel has a pipeline cache of its own, so that processes share them and a start reads only what it
// uses.
VkPipeline Pipelines::create(const std::string& text) {
  const std::string spirv_key = fmt::format("{}\n{}", compiler_, text);
  std::optional<std::string> spirv = cache_.find(spirv_key);
  ++(spirv ? counters().cache_hits : counters().kernels_compiled);
  if (!spirv) cache_.store(spirv_key, spirv.emplace(spirv_of(text)));

  VkDevice device = context_.device;
  const VkShaderModuleCreateInfo code{.sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                      .codeSize = spirv->size(),
                                      .pCode = reinterpret_cast<const uint32_t*>(spirv->data())};
  Owned<VkShaderModule, PFN_vkDestroyShaderModule> module(device, vk().DestroyShaderModule);
  check(vk().CreateShaderModule(device, &code, nullptr, &module.handle), "load a kernel");

  const std::string driver_key = fmt::format("{}\n{}", context_.adapter.identity, spirv_key);
  const std::string kept = cache_.find(driver_key).value_or("");
  const VkPipelineCacheCreateInfo cache_info{.sType = VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO,
                                             .initialDataSize = kept.size(),
                                             .pInitialData = kept.data()};
  Owned<VkPipelineCache, PFN_vkDestroyPipelineCache> cache(device, vk().DestroyPipelineCache);
  check(vk().CreatePipelineCache(device, &cache_info, nullptr, &cache.handle), "read a cached kernel");

  const VkPipelineShaderStageCreateFlags full =
      VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT_EXT;
  const VkComputePipelineCreateInfo info{
      .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
      .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                .flags = context_.adapter.glsl.shuffle_lanes > 1 ? full : 0,
                .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                .module = module.handle,
                .pName = "main"},
      .layout = context_.layout};
  VkPipeline pipeline{};
  check(vk().CreateComputePipelines(device, cache.handle, 1, &info, nullptr, &pipeline), "compile a kernel");
  raise_complaints();
  // A cache with nothing but its header is not worth a file.
  if (const std::string made = kept.empty() ? contents_of(device, cache.handle) : ""; made.size() > 64)
    cache_.store(driver_key, made);
  return pipeline;
}

std::vector<LoadedKernel> Pipelines::load(std::span<const gpu::Source> sources) {
  const std::lock_guard lock(mutex_);
  std::vector<std::pair<const std::string*, VkPipeline>> missing;
  std::set<std::string_view> seen;
  for (const gpu::Source& source : sources) {
    if (!created_.contains(source.text) && seen.insert(source.text).second)
      missing.emplace_back(&source.text, VkPipeline{});
  }
  for_each_in_parallel(missing.size(), [&](size_t i) { missing[i].second = create(*missing[i].first); });
  for (const auto& [text, pipeline] : missing) created_.emplace(*text, pipeline);

  std::vector<LoadedKernel> kernels;
  for (const gpu::Source& source : sources) {
    const auto& [text, pipeline] = *created_.find(source.text);
    kernels.push_back({pipeline, text, source.blocks, source.shared_bytes, source.operands, source.scalars});
  }
  return kernels;
}

void Pipelines::check_for_metal(const std::string& text) {
  const std::string key = fmt::format("in Metal's language\n{}\n{}", compiler_, text);
  std::optional<std::string> msl = cache_.find(key);
  if (!msl) cache_.store(key, msl.emplace(msl_of(spirv_of(text))));
  if (const std::string broken = broken_metal_limit(*msl); !broken.empty())
    fail<DeviceError>("a kernel would not run on Metal: {}. This is a bug in weft; please report it.",
                      broken);
}

}  // namespace weft::vulkan
