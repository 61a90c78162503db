// Turns a Kernel into source text for a GPU.
#pragma once

#include <cstdint>
#include <limits>
#include <string>
#include <vector>

#include "backends/gpu/dialects/dialect.hpp"
#include "backends/gpu/target.hpp"

namespace weft::gpu {

struct EmitOptions {
  /// Sizes, strides and constants become arguments, so that one text serves many shapes.
  bool sizes_as_arguments = false;
  /// The kernel may be started before the one ahead of it ends, and waits for that one by itself.
  bool dependent_launch = false;
  /// A kernel whose operands have more bytes than this is reversible.
  int64_t reversible_above = std::numeric_limits<int64_t>::max();
};

/// The kernel takes the IndexFault, `repeats` (1 unless it is resident), the operands and the scalars.
struct Source {
  std::string text;
  int64_t blocks = 1;
  int threads = 1;
  int shared_bytes = 0;       // dynamic shared memory
  std::vector<int> operands;  // the kernel's operands that are passed, in order
  std::vector<uint64_t> scalars;
  int cluster = 1;  // blocks in each, which the text states too
  /// If the last scalar is set to 1, its blocks take their parts from the last to the first.
  bool reversible = false;
};

Source emit(const Dialect& dialect, const compiler::Fusion& kernel, const Target& target,
            const EmitOptions& options);
Source emit_cuda(const compiler::Fusion& kernel, const Target& target, const EmitOptions& options);

}  // namespace weft::gpu
