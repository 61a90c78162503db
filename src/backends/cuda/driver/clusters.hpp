#pragma once

#include "backends/cuda/driver/context.hpp"
#include "backends/cuda/driver/nvrtc.hpp"

namespace weft::cuda {

/// The most blocks, each with a multiprocessor to itself, that a generated kernel can have in a cluster. It
/// is a power of two, and 1 if the card or the compiler has no clusters. A slice of a card may allow fewer
/// than the whole.
int largest_cluster_of(const Context& context, SourceCompiler& compiler);

}  // namespace weft::cuda
