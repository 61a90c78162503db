#include "backends/gpu/strategies/block_plan.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "backends/gpu/strategies/shared_tiles.hpp"

namespace weft::gpu {
namespace {

using compiler::Stage;

// Limits on shared memory: for the values of a block's rows, for weights that a row chain copies in so that
// no later stage waits for them, and for any operand that is as cheap to copy whole as in part.
// Where a block has little, as under Vulkan, they leave a quarter for partial totals.
int64_t row_budget(const Target& target) { return std::min<int64_t>(32 << 10, target.shared_bytes * 3 / 8); }
constexpr int64_t weight_budget = 40 << 10;
constexpr int64_t small_operand = 2 << 10;
// A persistent kernel leaves larger inputs, such as a data set, where they are.
constexpr int64_t persistent_input = 16 << 10;
constexpr double narrow_row_work = 120;

bool contains(const std::vector<int>& list, int item) { return std::ranges::count(list, item) > 0; }

// Whether every row reads the same elements of that input.
bool is_common_to_rows(const Stage& stage, int input) {
  const ir::Nest& nest = *stage.operation->nest();
  const std::vector<ir::LoopSet> free = ir::free_loops(nest);
  for (size_t id = 0; id < free.size(); ++id) {
    if (nest.code[id].op == ir::Op::read && nest.read_at(id).input == input && (free[id] & 1) != 0)
      return false;
  }
  return !stage.whole;
}

// So little that one thread does a row sooner than a barrier and a shuffle would take.
bool has_narrow_rows(const ir::Operation& operation) {
  const ir::Nest& nest = *operation.nest();
  return nest.rank > 0 && nest.extents[0] >= warp_threads / 2 && nest.extents[0] <= block_threads / 2 &&
         ir::work(operation) <= narrow_row_work * static_cast<double>(nest.extents[0]);
}

}  // namespace

BlockPlan::BlockPlan(const Kernel& kernel, const compiler::Task& task, const Share& share)
    : operands_(kernel.operands), task_(task), share_(share) {
  if (const auto* chain = task.as<compiler::Task::RowChain>()) rows = chain->rows;
  choose_held();
  if (!kernel.is_eager && (is_persistent() || (rows > 0 && rows <= int64_t{16} * share.target.processors)))
    choose_loaded();
  if (rows > 0) {
    plan_rows();
  } else {
    plan_stages();
    if (!is_persistent()) blocks = stages.back().tiling.blocks();
  }
  held_bytes = is_persistent() ? 16 : 0;  // for `stopped_flag`
  for (auto& [operand, place] : held) {
    place.offset = held_bytes;
    place.bytes = place.by_row ? bytes_of(operand) / rows * rows_per_block : bytes_of(operand);
    held_bytes += round_up(place.bytes, 16);
  }
}

bool BlockPlan::reads_held(size_t stage, int input) const {
  const auto fills = [&](const Stage& earlier) { return contains(earlier.outputs, input); };
  return held.contains(input) &&
         (held.at(input).loaded || std::ranges::any_of(std::span(task_.stages).first(stage), fills));
}

int64_t BlockPlan::bytes_of(int operand) const {
  return operands_[operand].size * itemsize(operands_[operand].dtype);
}

// A later stage reads a result from shared memory, even if it is also stored for another kernel.
void BlockPlan::choose_held() {
  int64_t row_bytes = 0;
  for (const bool local : {true, false}) {
    for (auto stage = task_.stages.begin(); stage != task_.stages.end(); ++stage) {
      for (const int output : stage->outputs) {
        const auto reads_it = [&](const Stage& later) { return contains(later.inputs, output); };
        const int64_t bytes = stage->whole ? 0 : bytes_of(output) / std::max<int64_t>(rows, 1);
        if (operands_[output].local != local || (is_persistent() && operands_[output].variable)) continue;
        if (!local && (row_bytes + bytes > row_budget(share_.target) ||
                       std::none_of(stage + 1, task_.stages.end(), reads_it)))
          continue;
        held[output] = {.by_row = !stage->whole};
        row_bytes += bytes;
      }
    }
  }
}

void BlockPlan::choose_loaded() {
  const int64_t beside_rows =
      share_.target.shared_bytes * 11 / 16 - std::max(row_budget(share_.target), held_row_bytes());
  int64_t room = is_persistent() ? share_.target.shared_bytes / 4 : std::min(weight_budget, beside_rows);
  for (const Stage& stage : task_.stages) {
    for (int i = 0; i < std::ssize(stage.inputs); ++i) {
      const int input = stage.inputs[i];
      const compiler::Operand& operand = operands_[input];
      const int64_t bytes = bytes_of(input);
      const bool pays = is_persistent()
                            ? operand.variable || (!operand.written && bytes <= persistent_input)
                            : !operand.written && (bytes <= small_operand || is_common_to_rows(stage, i));
      if (!pays || operand.stride != 0 || bytes > room || held.contains(input)) continue;
      held[input] = {.loaded = true};
      room -= round_up(bytes, 16);
    }
  }
}

int64_t BlockPlan::held_row_bytes() const {
  int64_t bytes = 0;
  for (const auto& [operand, place] : held)
    bytes += place.by_row ? bytes_of(operand) / std::max<int64_t>(rows, 1) : 0;
  return bytes;
}

void BlockPlan::plan_rows() {
  const int64_t row_bytes = 1 + held_row_bytes();
  const auto spread =
      static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(ceil_div(rows, share_.processors))));
  const auto fitting = static_cast<int64_t>(
      std::bit_floor(static_cast<uint64_t>(std::max<int64_t>(row_budget(share_.target) / row_bytes, 1))));
  const int64_t most = std::min({2 * spread, fitting, int64_t{1024}});
  std::pair<double, int64_t> best{INFINITY, most};
  std::vector<StagePlan> best_stages;
  for (rows_per_block = most; rows_per_block >= std::max<int64_t>(most / 16, 1); rows_per_block /= 2) {
    blocks = ceil_div(rows, rows_per_block);
    // Blocks that share a multiprocessor hide part of each other's waiting.
    double cycles = plan_stages() * (0.6 + 0.4 * static_cast<double>(ceil_div(blocks, share_.processors)));
    for (const StagePlan& plan : stages)
      cycles += plan.tiling.fetched_bytes * static_cast<double>(plan.tiling.blocks() * blocks) /
                (share_.target.costs.bandwidth * share_.target.processors) / 2;
    if (cycles > best.first) continue;
    best = {cycles, rows_per_block};
    best_stages = std::move(stages);
  }
  rows_per_block = best.second;
  blocks = ceil_div(rows, rows_per_block);
  stages = std::move(best_stages);
}

double BlockPlan::plan_stages() {
  stages.clear();
  double cycles = 0;
  for (const Stage& stage : task_.stages) {
    const bool has_rows = rows > 0 && !stage.whole;
    const bool is_narrow = is_persistent() && has_narrow_rows(*stage.operation);
    std::vector<Buffer> inputs;
    for (const int input : stage.inputs) {
      const bool is_held = reads_held(stages.size(), input);
      inputs.push_back(
          {{.dtype = operands_[input].dtype, .shared = is_held}, is_held ? 16 : operands_[input].alignment});
    }
    StagePlan& plan = stages.emplace_back(
        StagePlan{.operation = has_rows || is_narrow ? stage.operation : ir::coalesce_loops(stage.operation),
                  .rows_per_block = has_rows ? rows_per_block : 0,
                  .on_grid = !has_rows && !stage.whole,
                  .thread_per_row = is_narrow});
    if (is_narrow) continue;
    if (plan.on_grid && share_.scratch_bytes > 0)
      plan.shared_tiles = plan_shared_tiles(*plan.operation, share_.target, false);
    if (plan.shared_tiles) {
      plan.tiling = tiling_of(*plan.operation->nest(), *plan.shared_tiles);
    } else {
      plan.tiling = choose_tiling({*plan.operation, inputs, share_.target, plan.rows_per_block,
                                   plan.on_grid ? share_.processors : 0, share_.scratch_bytes});
    }
    cycles += plan.tiling.cycles;
  }
  return cycles;
}

}  // namespace weft::gpu
