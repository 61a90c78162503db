#include "backends/gpu/source.hpp"

#include <algorithm>

#include "backends/gpu/dialects/cuda.hpp"
#include "backends/gpu/dialects/print.hpp"
#include "backends/gpu/kernel/lower.hpp"
#include "core/check.hpp"
#include "runtime/parallel.hpp"

namespace weft::gpu {

Source generate(const compiler::Fusion& fusion, const Target& target, const KernelOptions& options,
                const Dialect& dialect) {
  const Kernel kernel = lower_to_threads(build_kernel(fusion, target, options), target);
  if (kernel.shared_bytes > target.shared_bytes) {
    fail<DeviceError>("a kernel needs {} bytes of shared memory, but the card has {}.", kernel.shared_bytes,
                      target.shared_bytes);
  }
  Source source{.text = dialect.kernel(kernel, print(kernel.body, dialect)),
                .blocks = kernel.blocks,
                .threads = kernel.threads,
                .shared_bytes = static_cast<int>(kernel.shared_bytes),
                .scalars = kernel.scalars,
                .maps = kernel.maps,
                .cluster = kernel.cluster,
                .reversible = kernel.reversible};
  for (int i = 0; i < std::ssize(kernel.operands); ++i) {
    if (!kernel.operands[i].local) source.operands.push_back(i);
  }
  for (TensorMap& map : source.maps)
    map.operand = static_cast<int>(std::ranges::find(source.operands, map.operand) - source.operands.begin());
  return source;
}

std::vector<Source> generate_all(std::span<const compiler::Fusion* const> fusions,
                                 const std::function<Source(size_t)>& make) {
  constexpr size_t least_for_a_thread = 4;
  std::vector<size_t> distinct, first_equal;
  for (size_t i = 0; i < fusions.size(); ++i) {
    const auto equal = std::ranges::find_if(distinct, [&](size_t other) {
      const compiler::Fusion &a = *fusions[other], &b = *fusions[i];
      return a.share == b.share && a.operands == b.operands && a.tasks == b.tasks;
    });
    first_equal.push_back(equal != distinct.end() ? *equal : distinct.emplace_back(i));
  }
  std::vector<Source> sources(fusions.size());
  for_each_in_parallel(
      distinct.size(), [&](size_t i) { sources[distinct[i]] = make(distinct[i]); }, least_for_a_thread);
  for (size_t i = 0; i < sources.size(); ++i) {
    if (first_equal[i] != i) sources[i] = sources[first_equal[i]];
  }
  return sources;
}

std::string describe_kernels(const compiler::Program& program, const Target& target) {
  std::string text;
  for (size_t i = 0; i < program.fusions.size(); ++i) {
    if (program.fusions[i].is_for_library()) continue;
    const Kernel kernel = build_kernel(program.fusions[i], target, {});
    text += fmt::format("kernel {}: {} blocks of {} threads\n", i, kernel.blocks, kernel.threads);
    for (const std::string& choice : kernel.choices) text += fmt::format("  // {}\n", choice);
    text += print(kernel.body, cuda_dialect());
  }
  return text;
}

}  // namespace weft::gpu
