#pragma once

#include "backends/registry.hpp"
#include "core/check.hpp"
#include "core/counters.hpp"
#include "support/devices.hpp"
#include "weft/weft.hpp"

namespace weft::testing {

/// A suite for TEST_P on the Vulkan device alone.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define WEFT_VULKAN_SUITE(Suite)                                                  \
  using Suite = ::weft::testing::OnDevice;                                        \
  INSTANTIATE_TEST_SUITE_P(Only, Suite, ::testing::Values<std::string>("vulkan"), \
                           [](const auto& info) { return info.param; })
// NOLINTEND(bugprone-macro-parentheses)

inline DeviceReport vulkan_report() {
  const std::vector<DeviceReport> all = device_reports();
  return *std::ranges::find_if(
      all, [](const DeviceReport& each) { return each.name == "vulkan" || each.name == "metal"; });
}

inline bool is_software() { return vulkan_report().description.starts_with("llvmpipe"); }
inline bool lacks_float64() { return vulkan_report().description.find("no float64") != std::string::npos; }

}  // namespace weft::testing
