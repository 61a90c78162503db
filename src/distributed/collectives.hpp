#pragma once

#include "backends/registry.hpp"

namespace weft::group {

/// Backend::load, for a program that may have exchanges. The device's back end gets the stretches between
/// them.
std::unique_ptr<runtime::Executable> load(Device device, compiler::Program program);

}  // namespace weft::group
