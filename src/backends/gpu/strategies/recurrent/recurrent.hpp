// The strategy for a persistent task whose one stage is a loop that `as_cell` accepts. Only CUDA can run it.
#pragma once

#include "backends/gpu/strategies/recurrent/plan.hpp"
#include "backends/gpu/strategies/strategy.hpp"

namespace weft::gpu {

/// The kernel's operands are the loop's inputs and then its outputs.
std::unique_ptr<Strategy> plan_recurrent(KernelBuilder& b, const compiler::Task& task, const LoopPlan& plan);

}  // namespace weft::gpu
