// Writes the kernel that holds a loop.
#pragma once

#include "backends/gpu/emit.hpp"
#include "backends/gpu/loops/plan.hpp"

namespace weft::gpu {

/// In CUDA's C++. The kernel's operands are the loop's inputs and then its outputs, with these alignments.
Source emit_loop(const ir::Operation& loop, std::span<const int> alignments, const Cell& cell,
                 const LoopPlan& plan, const EmitOptions& options);

}  // namespace weft::gpu
