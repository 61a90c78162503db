// A GPU that is in use. Like its back end, it lasts as long as the process.
#pragma once

#include "backends/vulkan/adapter.hpp"

namespace weft::vulkan {

struct Context {
  explicit Context(const Adapter& chosen);

  const Adapter& adapter;
  VkDevice device = nullptr;
  VkQueue queue = nullptr;
  VkPipelineLayout layout{};  // of every kernel: push constants and nothing else
};

}  // namespace weft::vulkan
