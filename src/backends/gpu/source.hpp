// A kernel as a driver takes it.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "backends/gpu/dialects/dialect.hpp"
#include "backends/gpu/strategies/build.hpp"

namespace weft::gpu {

/// The kernel takes the IndexFault, `repeats` (1 unless it is persistent), the operands, the scalars and the
/// maps.
struct Source {
  std::string text;
  int64_t blocks = 1;
  int threads = 1;
  int shared_bytes = 0;       // dynamic shared memory
  std::vector<int> operands;  // the fusion's operands that are passed, in order
  std::vector<uint64_t> scalars;
  std::vector<TensorMap> maps;  // whose operands count those that are passed
  int cluster = 1;              // blocks in each, which the text states too
  bool reversible = false;      // see Kernel::reversible
};

/// Builds the fusion's kernel, lowers it to threads and prints it.
Source generate(const compiler::Fusion& fusion, const Target& target, const KernelOptions& options,
                const Dialect& dialect);

/// `make` of each position, on several threads. It is asked once for fusions that are equal, as a network's
/// layers are.
std::vector<Source> generate_all(std::span<const compiler::Fusion* const> fusions,
                                 const std::function<Source(size_t)>& make);

/// For reading: the choices and the statements of each kernel that no library takes.
std::string describe_kernels(const compiler::Program& program, const Target& target);

}  // namespace weft::gpu
