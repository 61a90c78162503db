// The strategy for a Task::RowReduction: some threads take a row through all the stages, in registers if it
// fits.
#pragma once

#include "backends/gpu/strategies/strategy.hpp"

namespace weft::gpu {

/// Sets the kernel's threads and cluster, if the task is alone in it.
std::unique_ptr<Strategy> plan_row_reduction(KernelBuilder& b, const compiler::Task& task,
                                             const Share& share);

}  // namespace weft::gpu
