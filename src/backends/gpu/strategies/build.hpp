// From a fusion to a kernel: gives each task to its strategy, and some of the blocks to each.
#pragma once

#include "backends/gpu/kernel/kernel.hpp"
#include "backends/gpu/strategies/recurrent/plan.hpp"

namespace weft::gpu {

struct KernelOptions {
  /// See Kernel::sizes_as_arguments and Kernel::is_eager. A fusion whose sizes vary gets only the first.
  bool sizes_as_arguments = false;
  /// The kernel may be started before the one ahead of it ends, and waits for that one by itself.
  bool dependent_launch = false;
  /// Whether a kernel with more bytes than the cache keeps is reversible.
  bool may_reverse = false;

  // For autotuning.
  double spread = 1;                  // tilings aim at this many times the blocks that would fill the card
  bool reduces_in_shared = true;      // whether a tiled reduction may pass through shared memory
  std::optional<LoopPlan> recurrent;  // for a persistent task whose one stage is a loop
};

/// Some of a fusion, as one of its own.
struct Piece {
  compiler::Fusion fusion;
  std::vector<int> operands;  // for each of its own, that of the whole
};

/// The whole, or a piece for each task if its sizes vary, since every mix of the tasks' tilings would be
/// another long text. The results are the same either way.
std::vector<Piece> pieces_of(const compiler::Fusion& fusion);

Kernel build_kernel(const compiler::Fusion& fusion, const Target& target, const KernelOptions& options);

}  // namespace weft::gpu
