// Runs a program's launches. Those of a compiled step are recorded once for each set of addresses that
// comes back, and a recording holds many steps.
#pragma once

#include "backends/vulkan/queue.hpp"
#include "runtime/backend.hpp"

namespace weft::vulkan {

/// Of a persistent kernel, in one dispatch.
int64_t most_repeats(const Adapter& adapter);

/// There is a loaded kernel for each of the program's.
std::unique_ptr<runtime::Executable> make_executable(Queue& queue, const compiler::Program& program,
                                                     std::vector<LoadedKernel> kernels);

}  // namespace weft::vulkan
