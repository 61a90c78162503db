// The strategies for each form of a `calls::Tiles`. Such a task has its kernel to itself.
#pragma once

#include <memory>

#include "backends/gpu/strategies/strategy.hpp"

namespace weft::gpu {

std::unique_ptr<Strategy> plan_tile_product(KernelBuilder& b, const compiler::Stage& stage,
                                            const Target& target);
/// The form of that which overlaps a block's tiles. Null unless the card and the factors suit it.
std::unique_ptr<Strategy> plan_team_product(KernelBuilder& b, const compiler::Stage& stage,
                                            const Target& target);
std::unique_ptr<Strategy> plan_row_network(KernelBuilder& b, const compiler::Stage& stage,
                                           const Target& target);
std::unique_ptr<Strategy> plan_streamed_pairs(KernelBuilder& b, const compiler::Stage& stage,
                                              const Target& target);

}  // namespace weft::gpu
