// Compiles kernels for one GPU, each text once, and keeps the SPIR-V and the driver's own code on disk.
#pragma once

#include <mutex>
#include <unordered_map>

#include "backends/gpu/source.hpp"
#include "backends/vulkan/context.hpp"
#include "runtime/disk_cache.hpp"

namespace weft::vulkan {

struct LoadedKernel {
  VkPipeline pipeline{};
  std::string_view text;
  int64_t blocks = 1;
  int shared_bytes = 0;
  std::vector<int> operands;
  std::vector<uint64_t> scalars;
};

class Pipelines {
 public:
  explicit Pipelines(const Context& context);

  /// Compiles the new ones in parallel.
  std::vector<LoadedKernel> load(std::span<const gpu::Source> sources);

  /// Raises a DeviceError unless the text, in Metal's language, keeps inside Metal's limits.
  void check_for_metal(const std::string& text);

 private:
  VkPipeline create(const std::string& text);

  const Context& context_;
  runtime::DiskCache cache_;
  std::string compiler_;
  std::mutex mutex_;
  std::unordered_map<std::string, VkPipeline> created_;
};

}  // namespace weft::vulkan
