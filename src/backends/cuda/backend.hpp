#pragma once

#include <memory>
#include <vector>

#include "backends/best_gpu.hpp"
#include "backends/registry.hpp"

namespace weft::cuda {

/// Raises a DeviceError, with the cause and the remedy, if that card cannot be used.
std::unique_ptr<runtime::Backend> make_backend(int index);

struct Runtime;
/// Starts the card's back end if need be.
Runtime& runtime_of(int index);

/// The first card that can be used. If there are cards and none can, it says why, once, on standard error.
std::optional<Gpu> best_hardware();

/// One for each card, or a single unusable one that says why there is none.
std::vector<DeviceReport> reports(bool in_full = true);

}  // namespace weft::cuda
