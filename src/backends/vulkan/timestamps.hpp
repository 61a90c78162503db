// The GPU's own clock, read between kernels.
#pragma once

#include <vector>

#include "backends/vulkan/context.hpp"

namespace weft::vulkan {

class Timestamps {
 public:
  /// Raises a DeviceError if the device has no such clock.
  Timestamps(const Context& context, size_t intervals);
  Timestamps(const Timestamps&) = delete;
  Timestamps& operator=(const Timestamps&) = delete;
  ~Timestamps();

  /// Notes when all earlier commands have ended. It is called once more often than there are intervals.
  void add(VkCommandBuffer commands);
  /// After the commands have run.
  std::vector<double> seconds_between() const;

 private:
  VkDevice device_;
  VkQueryPool pool_{};
  uint32_t count_, added_ = 0;
  uint64_t valid_bits_;
  double seconds_a_tick_;
};

}  // namespace weft::vulkan
