// Replaces Copy, Multiply and Reduce by what each thread does for them on a given target.
#pragma once

#include "backends/gpu/kernel/kernel.hpp"

namespace weft::gpu {

[[nodiscard]] Kernel lower_to_threads(Kernel kernel, const Target& target);

}  // namespace weft::gpu
