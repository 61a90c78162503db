// The back end for Vulkan, and through MoltenVK for Metal.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "backends/best_gpu.hpp"
#include "backends/registry.hpp"

namespace weft::vulkan {

/// Raises a DeviceError, with the cause and the remedy, unless that `vulkan` or `metal` device can be used.
void check_usable(Device device);

std::unique_ptr<runtime::Backend> make_backend(int index);

/// Nothing if there is only software.
std::optional<Gpu> best_hardware();

/// One for each GPU, or a single unusable one that says why there is none.
std::vector<DeviceReport> reports();

}  // namespace weft::vulkan
