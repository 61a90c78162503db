#include "backends/gpu/emit.hpp"

#include <algorithm>

#include "backends/gpu/dialects/cuda.hpp"
#include "backends/gpu/sweep.hpp"
#include "backends/gpu/task.hpp"
#include "core/check.hpp"

namespace weft::gpu {
namespace {

using Kernel = compiler::Fusion;
using compiler::Task;

// Half of the range is left for indices that run past an end before they are clamped.
bool needs_wide_indices(const Kernel& kernel) {
  int64_t largest = 0;
  for (const compiler::Operand& operand : kernel.operands) largest = std::max(largest, operand.size);
  for (const Task& task : kernel.tasks) {
    for (const compiler::Stage& stage : task.stages) {
      const ir::Nest* nest = stage.operation->nest();
      if (nest == nullptr) continue;
      if (task.as<compiler::Task::RowReduction>())
        largest = std::max(largest, task.as<compiler::Task::RowReduction>()->shape.elements());
      for (const ir::Reduction& reduction : nest->reductions)
        largest = std::max(largest, points(*nest, loops_of(reduction)));
      for (const ir::Read& read : nest->reads) {
        const ir::Affine address = flat_address(read);
        largest = std::max(largest, std::abs(address.constant));
        for (const ir::Affine::Term& term : address.terms)
          largest = std::max(largest, std::abs(term.coefficient));
      }
    }
  }
  return largest >= int64_t{1} << 30;
}

bool rereads(const Kernel& kernel) {
  return kernel.is_persistent() || std::ranges::any_of(kernel.tasks, [](const Task& task) {
           return task.stages.size() > 1 && !task.as<compiler::Task::RowReduction>();
         });
}

template <class AnyWriter>
void add_task(Writer& out, Source& source, AnyWriter& writer, bool is_last) {
  const int64_t first = source.blocks;
  source.blocks += writer.blocks();
  out.open("{}", is_last ? "" : fmt::format("if (block_number < {})", out.size(source.blocks)));
  if (source.reversible) {
    // A block keeps its rank in its cluster.
    out.line("const Index block = a0 != 0 ? {} - block_number + block_number % {} * 2 : block_number - {};",
             source.blocks - source.cluster, source.cluster, first);
  } else {
    out.line("const Index block = block_number - {};", out.size(first));
  }
  writer.write();
  source.shared_bytes = std::max(source.shared_bytes, static_cast<int>(writer.shared_bytes()));
  if (!is_last) out.line("return;");
  out.close();
}

}  // namespace

Source emit(const Dialect& dialect, const Kernel& kernel, const Target& target, const EmitOptions& options) {
  // The longest task starts first, and each counts on its share of the card.
  std::vector<std::pair<double, const Task*>> tasks;
  double total = 0;
  for (const Task& task : kernel.tasks) total += tasks.emplace_back(work_of(task), &task).first;
  std::ranges::stable_sort(tasks, std::greater(), [](const auto& entry) { return entry.first; });

  Writer out(dialect, options.sizes_as_arguments);
  Source source{.blocks = 0, .threads = block_threads};
  source.reversible = !kernel.is_persistent() && !options.sizes_as_arguments &&
                      operand_bytes(kernel) > options.reversible_above;
  int at_once = blocks_at_once;
  if (std::ranges::any_of(kernel.operands, &compiler::Operand::variable))
    out.line("bool sound = {};", kernel.is_persistent() ? "true" : "!fault_raised()");
  for (const auto& [work, task] : tasks) {
    const double share = std::min(1.0, 0.1 + work / total);
    const int processors = std::max(static_cast<int>(share * target.processors), 1);
    const bool is_last = task == tasks.back().second;
    if (task->as<compiler::Task::RowReduction>()) {
      SweepWriter writer(out, kernel, *task, target, processors);
      source.cluster = writer.tiling().team;
      source.threads = writer.tiling().threads;
      if (tasks.size() == 1) at_once = writer.tiling().blocks_at_once;
      add_task(out, source, writer, is_last);
    } else {
      TaskWriter writer(out, kernel, *task, target, processors);
      add_task(out, source, writer, is_last);
    }
  }
  if (source.shared_bytes > target.shared_bytes) {
    fail<DeviceError>("a kernel needs {} bytes of shared memory, but the card has {}.", source.shared_bytes,
                      target.shared_bytes);
  }

  for (int i = 0; i < std::ssize(kernel.operands); ++i) {
    if (!kernel.operands[i].local) source.operands.push_back(i);
  }
  source.scalars = source.reversible ? std::vector<uint64_t>{0} : out.arguments();
  const Frame frame{
      .operands = kernel.operands,
      .scalars = static_cast<int>(source.scalars.size()),
      .threads = source.threads,
      .shared_bytes = source.shared_bytes,
      .wide_indices = needs_wide_indices(kernel),
      .resident = kernel.is_persistent(),
      .rereads = rereads(kernel),
      .blocks_at_once = source.blocks <= target.processors && !options.sizes_as_arguments ? 1 : at_once,
      .overlapping_blocks = options.dependent_launch ? blocks_at_once * target.processors : 0,
      .cluster = source.cluster,
      .definitions = source.cluster > 1 ? team_text : ""};
  source.text = dialect.kernel(frame, out.text());
  return source;
}

Source emit_cuda(const Kernel& kernel, const Target& target, const EmitOptions& options) {
  return emit(cuda_dialect(), kernel, target, options);
}

}  // namespace weft::gpu
