// The PTX of each Intrinsic.
#pragma once

#include <span>
#include <string>

#include "backends/gpu/kernel/kernel.hpp"

namespace weft::gpu {

/// One line, which is an `asm` statement.
std::string cuda_intrinsic(const Intrinsic& intrinsic, std::span<const std::string> values);

}  // namespace weft::gpu
