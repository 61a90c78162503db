// The strategy for a `calls::RadixPass`. A block sorts a tile of keys in shared memory, four bits at a time:
// each thread counts the digits of its own keys, and a scan of those counts says where each key goes. No step
// depends on the size of a warp, or on the order in which threads run.
#pragma once

#include <memory>

#include "backends/gpu/strategies/strategy.hpp"

namespace weft::gpu {

/// What one pass over the device's memory sorts by. A block has a thread for each digit.
inline constexpr int radix_bits = 8, radix_digits = block_threads;

/// How many of these keys, which are (rows, n), a block takes.
int64_t radix_tile(const Type& keys, const Target& target);

std::unique_ptr<Strategy> plan_radix(KernelBuilder& b, const compiler::Stage& stage, const Target& target);

}  // namespace weft::gpu
