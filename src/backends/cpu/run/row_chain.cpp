#include "backends/cpu/run/row_chain.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "backends/cpu/passes/rows.hpp"
#include "backends/cpu/run/threads.hpp"
#include "compiler/program/arena.hpp"

namespace weft::cpu {
namespace {

// The stages count rows from the start of the whole array, so a local's entry moves back as the blocks go on.
struct Local {
  int entry;
  int64_t offset, row_bytes;
};

class RowChain final : public Divided {
 public:
  RowChain(std::vector<DividedPtr> stages, std::vector<Local> locals, int64_t block_rows, int most_parts,
           const Resources& resources)
      : Divided(resources), stages_(std::move(stages)), locals_(std::move(locals)), block_rows_(block_rows) {
    set_parts(std::min<int64_t>(most_parts, blocks()));
  }

  void run_part(Table table, int64_t part) const override {
    const int64_t last = part_start(blocks(), parts(), part + 1);
    for (int64_t block = part_start(blocks(), parts(), part); block < last; ++block) {
      for (const auto& [entry, offset, row_bytes] : locals_)
        table[entry] = table[locals_entry] + offset - block * block_rows_ * row_bytes;
      for (const DividedPtr& stage : stages_) stage->run_part(table, block);
    }
  }

  std::string describe() const override {
    std::string text =
        blocks() == 1 ? "in turn:" : fmt::format("{} rows at a time, {} thread(s):", block_rows_, parts());
    for (const DividedPtr& stage : stages_) text += indented(stage->describe());
    return text;
  }

 private:
  int64_t blocks() const { return stages_[0]->parts(); }

  std::vector<DividedPtr> stages_;
  std::vector<Local> locals_;
  int64_t block_rows_;
};

// Every thread gets as many blocks, in multiples that suit the vectors and the register tiles.
int64_t rows_in_block(const compiler::Task& task, const compiler::Task::RowChain& chain, int parts) {
  const int64_t blocks = round_up(ceil_div(chain.rows, chain.cached_rows), parts);
  const int64_t rows = ceil_div(chain.rows, blocks);
  // On the lanes, 80 rows cost as much as 128.
  const bool fills_lanes =
      parts == 1 && rows > 64 &&
      2 * std::ranges::count(task.stages, 0, &compiler::Stage::row_loop) < std::ssize(task.stages);
  const int64_t unit = rows > 1024 || fills_lanes ? 128 : rows > 56 ? 16 : rows > 4 ? 2 : 1;
  return std::min(chain.rows, round_up(rows, unit));
}

// Offsets for a block of each local operand. One's memory serves another after its last stage.
std::map<int, int64_t> plan_locals(const compiler::Fusion& fusion, const compiler::Task& task, int64_t rows,
                                   int64_t block_rows, Resources& resources) {
  const auto bytes = [&](int operand) {
    return fusion.operands[operand].size / rows * block_rows * itemsize(fusion.operands[operand].dtype);
  };
  std::map<int, const compiler::Stage*> last_use;
  for (const compiler::Stage& stage : task.stages) {
    for (const auto* used : {&stage.inputs, &stage.outputs}) {
      for (const int operand : *used) last_use[operand] = &stage;
    }
  }
  compiler::Arena arena;
  std::map<int, int64_t> offsets;
  for (const compiler::Stage& stage : task.stages) {
    for (const int operand : stage.outputs) {
      if (fusion.operands[operand].local) offsets[operand] = arena.allocate(bytes(operand));
    }
    for (const auto& [operand, offset] : offsets) {
      if (last_use[operand] == &stage) arena.free(offset, bytes(operand));
    }
  }
  resources.local_bytes = std::max(resources.local_bytes, arena.size());
  return offsets;
}

// Joins the nest's loops, unless the rows would be lost among them. Whether it does must not depend on the
// number of threads where that could change the order of a sum.
void join_loops(PlacedNest& placed, int row_loop, int64_t block_rows) {
  if (placed.operation->call() != nullptr) {
    placed.split = {.loop = 0, .step = block_rows};
    return;
  }
  const int64_t run = run_length(placed.nest(), row_loop);
  const int64_t rows = placed.nest().extents[row_loop];
  const ir::OperationPtr joined = ir::coalesce_loops(placed.operation);
  Split split{.loop = row_loop, .step = block_rows};
  if (block_rows == rows && placed.nest().reductions.empty()) placed.operation = joined;
  // On the lanes, a stretch of rows must be whole blocks, which long rows of an odd length would make tiny.
  constexpr int64_t long_row = 256, usual_vector = 8;
  const bool has_odd_rows = run % usual_vector != 0 && run > 1 && placed.nest().domain().back() >= long_row;
  for (int loop = 0; loop < joined->nest()->rank; ++loop) {
    const int64_t own_run = run_length(*joined->nest(), loop);
    if (has_odd_rows && own_run == 1) continue;
    if (own_run * joined->nest()->extents[loop] != run * rows) continue;
    placed.operation = joined;
    split = {.loop = loop, .step = block_rows * run / own_run};
  }
  if (block_rows < rows) placed.split = split;
}

// Stages take turns at waiting for memory and at computing. So that the two overlap, the longest elementwise
// one fetches the next block of the chain's large arrays.
const compiler::Stage* fetching_stage(const compiler::Fusion& fusion, const compiler::Task& task,
                                      const Target& target) {
  if (operand_bytes(fusion) < target.cache(16)) return nullptr;
  const auto length = [](const compiler::Stage& stage) {
    const ir::Nest* nest = stage.operation->nest();
    return nest != nullptr && nest->reductions.empty() && stage.row_loop == 0 ? work(*stage.operation) : 0;
  };
  const auto longest = std::ranges::max_element(task.stages, {}, length);
  return length(*longest) > 0 ? &*longest : nullptr;
}

std::set<int> arrays_like(const Type& type, const compiler::Fusion& fusion, const compiler::Task& task) {
  std::set<int> found;
  for (const compiler::Stage& stage : task.stages) {
    for (const auto* used : {&stage.inputs, &stage.outputs}) {
      for (const int operand : *used) {
        const compiler::Operand& array = fusion.operands[operand];
        if (!array.local && array.dtype == type.dtype && array.size == type.size() && found.size() < 3)
          found.insert(operand);
      }
    }
  }
  return found;
}

}  // namespace

PlacedNest place(const compiler::Stage& stage, const std::vector<Operand>& operands) {
  PlacedNest placed{stage.operation};
  for (const int input : stage.inputs) placed.inputs.push_back(operands[input]);
  for (const int output : stage.outputs) placed.outputs.push_back(operands[output]);
  return placed;
}

std::vector<DividedPtr> task_routines(const compiler::Fusion& fusion, const compiler::Task& task,
                                      std::vector<Operand>& operands, int most_parts, Resources& resources) {
  std::vector<DividedPtr> stages;
  const auto* chain = task.as<compiler::Task::RowChain>();
  if (chain == nullptr) {
    PlacedNest placed = place(task.stages[0], operands);
    placed.operation = ir::coalesce_loops(placed.operation);
    placed.split.most_parts = most_parts;
    stages.push_back(fastest_routine(placed, resources));
    return stages;
  }

  const int64_t block_rows = rows_in_block(task, *chain, most_parts);
  std::vector<Local> locals;
  for (const auto& [operand, offset] : plan_locals(fusion, task, chain->rows, block_rows, resources)) {
    const compiler::Operand& array = fusion.operands[operand];
    const int entry = resources.first_local_entry() + static_cast<int>(locals.size());
    locals.push_back({entry, offset, array.size / chain->rows * itemsize(array.dtype)});
    operands[operand] = block_rows == chain->rows ? Operand(locals_entry, offset) : Operand(entry, 0);
  }
  const compiler::Stage* fetching = fetching_stage(fusion, task, resources.target);
  for (const compiler::Stage& stage : task.stages) {
    PlacedNest placed = place(stage, operands);
    const Type& stored = stage.operation->outputs[0];
    placed.is_in_chain = true;
    join_loops(placed, stage.row_loop, block_rows);
    for (const int array : &stage == fetching ? arrays_like(stored, fusion, task) : std::set<int>()) {
      placed.prefetched.push_back({stored.dtype, operands[array] + stored.bytes() / chain->rows * block_rows,
                                   row_major_strides(placed.nest().domain())});
    }
    append(stages, fastest_routine(placed, resources));
  }
  if (block_rows == chain->rows) return stages;
  std::vector<DividedPtr> whole;
  whole.push_back(
      std::make_unique<RowChain>(std::move(stages), std::move(locals), block_rows, most_parts, resources));
  return whole;
}

DividedPtr in_turn(std::vector<DividedPtr> routines, const Resources& resources) {
  if (routines.size() == 1) return std::move(routines[0]);
  return std::make_unique<RowChain>(std::move(routines), std::vector<Local>(), 0, 1, resources);
}

}  // namespace weft::cpu
