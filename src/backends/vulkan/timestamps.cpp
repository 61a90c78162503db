#include "backends/vulkan/timestamps.hpp"

#include "core/check.hpp"

namespace weft::vulkan {

Timestamps::Timestamps(const Context& context, size_t intervals)
    : device_(context.device), count_(static_cast<uint32_t>(intervals + 1)) {
  const Adapter& adapter = context.adapter;
  const uint32_t bits = listed<VkQueueFamilyProperties>(vk().GetPhysicalDeviceQueueFamilyProperties,
                                                        adapter.handle)[adapter.queue_family]
                            .timestampValidBits;
  if (bits == 0) fail<DeviceError>("{} cannot time its kernels. Profile on another device.", adapter.name);
  valid_bits_ = UINT64_MAX >> (64 - bits);
  VkPhysicalDeviceProperties properties;
  vk().GetPhysicalDeviceProperties(adapter.handle, &properties);
  seconds_a_tick_ = properties.limits.timestampPeriod * 1e-9;
  const VkQueryPoolCreateInfo info{.sType = VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO,
                                   .queryType = VK_QUERY_TYPE_TIMESTAMP,
                                   .queryCount = count_};
  check(vk().CreateQueryPool(device_, &info, nullptr, &pool_), "make a pool of timestamps");
}

// NOLINTNEXTLINE(bugprone-exception-escape): Vulkan has started
Timestamps::~Timestamps() { vk().DestroyQueryPool(device_, pool_, nullptr); }

void Timestamps::add(VkCommandBuffer commands) {
  if (added_ == 0) vk().CmdResetQueryPool(commands, pool_, 0, count_);
  vk().CmdWriteTimestamp(commands, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, pool_, added_++);
}

std::vector<double> Timestamps::seconds_between() const {
  std::vector<uint64_t> ticks(count_);
  check(vk().GetQueryPoolResults(device_, pool_, 0, count_, ticks.size() * sizeof ticks[0], ticks.data(),
                                 sizeof ticks[0], VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT),
        "read its timestamps");
  std::vector<double> seconds;
  for (size_t i = 1; i < ticks.size(); ++i)
    seconds.push_back(static_cast<double>((ticks[i] - ticks[i - 1]) & valid_bits_) * seconds_a_tick_);
  return seconds;
}

}  // namespace weft::vulkan
