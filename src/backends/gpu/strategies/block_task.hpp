// The strategy for a single stage, a row chain and a persistent task: a block runs the stages in turn, with
// their values in shared memory and a barrier only where one needs it.
#pragma once

#include "backends/gpu/strategies/strategy.hpp"

namespace weft::gpu {

std::unique_ptr<Strategy> plan_block_task(KernelBuilder& b, const compiler::Task& task, const Share& share);

}  // namespace weft::gpu
