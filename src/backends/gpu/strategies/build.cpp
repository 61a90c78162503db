#include "backends/gpu/strategies/build.hpp"

#include <algorithm>
#include <numeric>

#include "backends/gpu/strategies/block_task.hpp"
#include "backends/gpu/strategies/pair_sums.hpp"
#include "backends/gpu/strategies/radix.hpp"
#include "backends/gpu/strategies/recurrent/recurrent.hpp"
#include "backends/gpu/strategies/row_reduction.hpp"
#include "backends/gpu/strategies/row_stores.hpp"
#include "backends/gpu/strategies/running_sum.hpp"
#include "backends/gpu/tiles/strategies.hpp"
#include "core/check.hpp"
#include "core/overloaded.hpp"
#include "ir/analysis.hpp"

namespace weft::gpu {
namespace {

using compiler::Fusion;
using compiler::Task;

// Half of the range is left for indices that run past an end before they are clamped.
bool needs_wide_indices(const Fusion& fusion) {
  int64_t largest = 0;
  for (const compiler::Operand& operand : fusion.operands) largest = std::max(largest, operand.size);
  for (const Task& task : fusion.tasks) {
    for (const compiler::Stage& stage : task.stages) {
      const ir::Nest* nest = stage.operation->nest();
      if (nest == nullptr) continue;
      if (const auto* rows = task.as<Task::RowReduction>())
        largest = std::max(largest, rows->shape.elements());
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

bool rereads(const Task& task) {
  return task.as<Task::Persistent>() != nullptr ||
         (task.stages.size() > 1 && task.as<Task::RowReduction>() == nullptr);
}

std::unique_ptr<Strategy> plan_single(KernelBuilder& b, const Task& task, const Share& share) {
  const compiler::Stage& stage = task.stages[0];
  if (stage.operation->call_to<ir::calls::RadixPass>() != nullptr) return plan_radix(b, stage, share.target);
  if (stage.operation->call_to<ir::calls::RunningSum>() != nullptr)
    return plan_running_sum(b, stage, share.target);
  if (stage.operation->call_to<ir::calls::PairSums>() != nullptr)
    return plan_pair_sums(b, stage, share.target);
  if (const auto* tiles = stage.operation->call_to<ir::calls::Tiles>()) {
    constexpr std::array plans{plan_tile_product, plan_streamed_pairs, plan_row_network};
    return plans.at(static_cast<size_t>(tiles->form))(b, stage, share.target);
  }
  if (stage.operation->call_to<ir::calls::UpdateRows>() != nullptr) return plan_row_stores(b, stage);
  return plan_block_task(b, task, share);
}

std::unique_ptr<Strategy> strategy_for(KernelBuilder& b, const Task& task, const Share& share,
                                       const KernelOptions& options) {
  using Found = std::unique_ptr<Strategy>;
  return std::visit(Overloaded{[&](const Task::Single&) { return plan_single(b, task, share); },
                               [&](const Task::RowChain&) { return plan_block_task(b, task, share); },
                               [&](const Task::RowReduction&) { return plan_row_reduction(b, task, share); },
                               [&](const Task::Persistent&) {
                                 return options.recurrent ? plan_recurrent(b, task, *options.recurrent)
                                                          : plan_block_task(b, task, share);
                               },
                               [](const Task::Library&) -> Found {
                                 internal_error("a library's task gets no kernel of ours");
                               }},
                    task.kind);
}

void add_task(KernelBuilder& b, Strategy& strategy, bool is_last) {
  Kernel& kernel = b.kernel();
  const Value number = builtin(Builtin::block);
  const int64_t first = kernel.blocks;
  kernel.blocks += strategy.blocks();
  const auto body = [&] {
    Value block = number - b.size(first);
    if (kernel.reversible) {
      // A block keeps its rank in its cluster.
      const Value backwards = kernel.blocks - kernel.cluster - number + number % kernel.cluster * 2;
      block = choose(runs_backwards(), backwards, block);
    }
    strategy.build(b.index(block));
    if (!is_last) b.add({Return{}});
  };
  is_last ? b.scope(body) : b.when(number < b.size(kernel.blocks), body);
}

// Each task counts on its share of the card.
int processors_for(double share, const Target& target, double spread) {
  return std::max(static_cast<int>(std::min(1.0, 0.1 + share) * target.processors * spread), 1);
}

}  // namespace

std::vector<Piece> pieces_of(const Fusion& fusion) {
  if (!fusion.sizes_vary || fusion.tasks.size() == 1) {
    Piece whole{fusion, std::vector<int>(fusion.operands.size())};
    std::iota(whole.operands.begin(), whole.operands.end(), 0);
    return {std::move(whole)};
  }
  std::vector<Piece> pieces;
  const double total = work_of(fusion);
  for (const Task& task : fusion.tasks) {
    Piece& piece = pieces.emplace_back(
        Piece{.fusion = {.tasks = {task}, .sizes_vary = true, .share = work_of(task) / total}});
    const auto renumber = [&](int& operand) {
      const auto place = std::ranges::find(piece.operands, operand) - piece.operands.begin();
      if (place == std::ssize(piece.operands))
        piece.fusion.operands.push_back(fusion.operands[piece.operands.emplace_back(operand)]);
      operand = static_cast<int>(place);
    };
    for (compiler::Stage& stage : piece.fusion.tasks[0].stages) {
      std::ranges::for_each(stage.inputs, renumber);
      std::ranges::for_each(stage.outputs, renumber);
    }
  }
  return pieces;
}

Kernel build_kernel(const Fusion& fusion, const Target& target, const KernelOptions& options) {
  const bool serves_many = options.sizes_as_arguments || fusion.sizes_vary;
  Kernel kernel{.operands = fusion.operands,
                .sizes_as_arguments = serves_many,
                .is_eager = options.sizes_as_arguments,
                .blocks_at_once = blocks_at_once,
                .wide_indices = needs_wide_indices(fusion),
                .keeps_fault_flag = fusion.is_persistent() && !options.recurrent,
                .rereads = std::ranges::any_of(fusion.tasks, rereads),
                .reversible = options.may_reverse && !fusion.is_persistent() && !serves_many &&
                              operand_bytes(fusion) > target.cache_bytes / 3,
                .waits_for_previous = options.dependent_launch};
  if (kernel.reversible) kernel.scalars = {0};
  KernelBuilder b(kernel);
  if (std::ranges::any_of(fusion.operands, &compiler::Operand::variable))
    b.set_guard(b.variable(Scalar::boolean,
                           fusion.is_persistent() ? truth(true) : !builtin(Builtin::fault_raised), "sound"));

  // The longest task starts first.
  std::vector<std::pair<double, const Task*>> tasks;
  double total = 0;
  for (const Task& task : fusion.tasks) total += tasks.emplace_back(work_of(task), &task).first;
  std::ranges::stable_sort(tasks, std::greater(), [](const auto& entry) { return entry.first; });
  for (const auto& [work, task] : tasks) {
    const Share share{target, processors_for(fusion.share.value_or(work / total), target, options.spread),
                      options.reduces_in_shared ? target.shared_bytes / 4 : 0,
                      tasks.size() == 1 && !fusion.share};
    add_task(b, *strategy_for(b, *task, share, options), task == tasks.back().second);
  }
  if (kernel.blocks <= target.processors && (!serves_many || (fusion.is_persistent() && !kernel.is_eager)))
    kernel.blocks_at_once = 1;
  return kernel;
}

}  // namespace weft::gpu
