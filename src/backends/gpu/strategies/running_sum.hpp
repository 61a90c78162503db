// The strategy for a `calls::RunningSum`: some threads go along each line, or each part of one, a stretch at
// a time.
#pragma once

#include <memory>

#include "backends/gpu/strategies/strategy.hpp"

namespace weft::gpu {

/// The length of the parts into which the middle axis must be cut to fill the card, or 0.
int64_t running_sum_part(const Type& type, const Target& target);

std::unique_ptr<Strategy> plan_running_sum(KernelBuilder& b, const compiler::Stage& stage,
                                           const Target& target);

}  // namespace weft::gpu
