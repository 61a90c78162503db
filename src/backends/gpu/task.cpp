#include "backends/gpu/task.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "backends/gpu/panels.hpp"
#include "backends/gpu/scatter.hpp"

namespace weft::gpu {
namespace {

using compiler::Stage;

// Limits on shared memory: for the values of a block's rows, for weights that a row task copies in so that
// no later stage waits for them, and for any operand that is as cheap to copy whole as in part.
// Where a block has little, as under Vulkan, they leave a quarter for partial totals.
int64_t row_budget(const Target& target) { return std::min<int64_t>(32 << 10, target.shared_bytes * 3 / 8); }
constexpr int64_t weight_budget = 40 << 10;
constexpr int64_t small_operand = 2 << 10;
// A resident kernel leaves larger inputs, such as a data set, where they are.
constexpr int64_t resident_input = 16 << 10;
constexpr double narrow_row_work = 120;

// A resident kernel's copy of the fault flag.
Storage stopped_flag() { return {.pointer = "stopped", .dtype = int32, .shared = true}; }

bool contains(const std::vector<int>& list, int item) { return std::ranges::count(list, item) > 0; }

bool overlap(const std::vector<int>& a, const std::vector<int>& b) {
  return std::ranges::find_first_of(a, b) != a.end();
}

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

// Whether each thread of `later` reads only what it wrote itself in `earlier`.
bool follows_own_row(const Stage& earlier, const Stage& later) {
  const ir::Nest& nest = *later.operation->nest();
  return nest.extents[0] == earlier.operation->nest()->extents[0] &&
         std::ranges::all_of(nest.reads, [&](const ir::Read& read) {
           return !contains(earlier.outputs, later.inputs[read.input]) || stays_in_row(nest, read);
         });
}

}  // namespace

TaskWriter::TaskWriter(Writer& out, const compiler::Fusion& kernel, const compiler::Task& task,
                       const Target& target, int processors)
    : out_(out), kernel_(kernel), task_(task), target_(target), processors_(processors) {
  choose_held();
  if (!out.sizes_as_arguments() &&
      (kernel.is_persistent() || (rows_ > 0 && rows_ <= int64_t{16} * target.processors)))
    choose_loaded();
  if (rows_ > 0) {
    plan_rows();
  } else {
    plan_stages();
    if (!kernel.is_persistent()) blocks_ = plans_.back().tiling.blocks();
  }
  held_bytes_ = lay_out();
  for (StagePlan& plan : plans_) plan.scratch_offset = held_bytes_;
}

int64_t TaskWriter::bytes_of(int operand) const {
  return kernel_.operands[operand].size * itemsize(kernel_.operands[operand].dtype);
}

// A later stage reads a result from shared memory, even if it is also stored for another kernel.
void TaskWriter::choose_held() {
  int64_t row_bytes = 0;
  for (const bool local : {true, false}) {
    for (auto stage = task_.stages.begin(); stage != task_.stages.end(); ++stage) {
      for (const int output : stage->outputs) {
        const auto reads_it = [&](const Stage& later) { return contains(later.inputs, output); };
        const int64_t bytes = stage->whole ? 0 : bytes_of(output) / std::max<int64_t>(rows_, 1);
        if (kernel_.operands[output].local != local ||
            (kernel_.is_persistent() && kernel_.operands[output].variable))
          continue;
        if (!local && (row_bytes + bytes > row_budget(target_) ||
                       std::none_of(stage + 1, task_.stages.end(), reads_it)))
          continue;
        held_[output] = {.by_row = !stage->whole};
        row_bytes += bytes;
      }
    }
  }
}

void TaskWriter::choose_loaded() {
  const int64_t beside_rows =
      target_.shared_bytes * 11 / 16 - std::max(row_budget(target_), held_row_bytes());
  int64_t room = kernel_.is_persistent() ? target_.shared_bytes / 4 : std::min(weight_budget, beside_rows);
  for (const Stage& stage : task_.stages) {
    for (int i = 0; i < std::ssize(stage.inputs); ++i) {
      const int input = stage.inputs[i];
      const compiler::Operand& operand = kernel_.operands[input];
      const int64_t bytes = bytes_of(input);
      const bool pays = kernel_.is_persistent()
                            ? operand.variable || (!operand.written && bytes <= resident_input)
                            : !operand.written && (bytes <= small_operand || is_common_to_rows(stage, i));
      if (!pays || bytes > room || held_.contains(input)) continue;
      held_[input] = {.loaded = true};
      room -= round_up(bytes, 16);
    }
  }
}

int64_t TaskWriter::held_row_bytes() const {
  int64_t bytes = 0;
  for (const auto& [operand, held] : held_)
    bytes += held.by_row ? bytes_of(operand) / std::max<int64_t>(rows_, 1) : 0;
  return bytes;
}

void TaskWriter::plan_rows() {
  const int64_t row_bytes = 1 + held_row_bytes();
  const auto spread =
      static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(ceil_div(rows_, processors_))));
  const auto fitting = static_cast<int64_t>(
      std::bit_floor(static_cast<uint64_t>(std::max<int64_t>(row_budget(target_) / row_bytes, 1))));
  const int64_t most = std::min({2 * spread, fitting, int64_t{1024}});
  std::pair<double, int64_t> best{INFINITY, 1};
  for (rows_per_block_ = most; rows_per_block_ >= std::max<int64_t>(most / 16, 1); rows_per_block_ /= 2) {
    const int64_t blocks = ceil_div(rows_, rows_per_block_);
    // Blocks that share a multiprocessor hide part of each other's waiting.
    double cycles = plan_stages() * (0.6 + 0.4 * static_cast<double>(ceil_div(blocks, processors_)));
    for (const StagePlan& plan : plans_)
      cycles += plan.tiling.fetched_bytes * static_cast<double>(plan.tiling.blocks() * blocks) /
                device_bandwidth / 2;
    best = std::min(best, {cycles, rows_per_block_});
  }
  rows_per_block_ = best.second;
  blocks_ = ceil_div(rows_, rows_per_block_);
  plan_stages();
}

Storage TaskWriter::global(int operand) const {
  const compiler::Operand& info = kernel_.operands[operand];
  return {.pointer = fmt::format("p{}", operand),
          .dtype = info.dtype,
          .alignment = info.alignment,
          .guarded = info.variable};
}

Storage TaskWriter::shared(int operand) const {
  const compiler::Operand& info = kernel_.operands[operand];
  const Held& held = held_.at(operand);
  return {.pointer = fmt::format("s{}", operand),
          .dtype = info.dtype,
          .shared = true,
          .bias = held.by_row ? " - row_begin * " + out_.size(info.size / rows_) : "",
          .guarded = held.loaded};
}

double TaskWriter::plan_stages() {
  plans_.clear();
  std::vector<int> filled;
  double cycles = 0;
  for (const Stage& stage : task_.stages) {
    const bool has_rows = rows_ > 0 && !stage.whole;
    const bool is_narrow = kernel_.is_persistent() && has_narrow_rows(*stage.operation);
    StagePlan& plan = plans_.emplace_back(
        StagePlan{.operation = has_rows || is_narrow ? stage.operation : ir::coalesce_loops(stage.operation),
                  .rows_per_block = has_rows ? rows_per_block_ : 0,
                  .on_grid = !has_rows && !stage.whole,
                  .thread_per_row = is_narrow});
    for (const int input : stage.inputs) {
      const bool is_held = held_.contains(input) && (held_[input].loaded || contains(filled, input));
      plan.inputs.push_back(is_held ? shared(input) : global(input));
    }
    for (const int output : stage.outputs) {
      std::vector<Storage>& places = plan.outputs.emplace_back();
      const bool is_held = held_.contains(output);
      if (is_held) places.push_back(shared(output));
      if (!kernel_.operands[output].local && !(is_held && held_[output].loaded))
        places.push_back(global(output));
      filled.push_back(output);
    }
    if (is_narrow) continue;
    if (plan.on_grid) plan.panels = plan_panels(*plan.operation, target_, false);
    if (plan.panels) {
      plan.tiling = panel_tiling(*plan.operation->nest(), *plan.panels);
    } else if (plan.operation->nest() != nullptr) {
      plan.tiling =
          choose_tiling({*plan.operation, plan.inputs, plan.rows_per_block, plan.on_grid ? processors_ : 0,
                         out_.dialect().shuffle_lanes(), target_.shared_bytes / 4});
    } else {
      plan.tiling = scatter_tiling(*plan.operation, out_.dialect());
    }
    cycles += plan.tiling.cycles;
  }
  return cycles;
}

// The first 16 bytes hold a resident kernel's copy of the fault flag.
int64_t TaskWriter::lay_out() {
  int64_t offset = kernel_.is_persistent() ? 16 : 0;
  for (auto& [operand, held] : held_) {
    held.offset = offset;
    offset += round_up(held.by_row ? bytes_of(operand) / rows_ * rows_per_block_ : bytes_of(operand), 16);
  }
  return offset;
}

int64_t TaskWriter::shared_bytes() const {
  int64_t scratch = 0;
  for (const StagePlan& plan : plans_) scratch = std::max(scratch, plan.scratch_bytes());
  return held_bytes_ + scratch;
}

// All loads come before the first store, so that they are in flight together.
void TaskWriter::write_copies(bool inwards) {
  const Dialect& dialect = out_.dialect();
  std::vector<std::string> stores;
  for (const auto& [operand, held] : held_) {
    const compiler::Operand& info = kernel_.operands[operand];
    if (!held.loaded || (!inwards && !info.written)) continue;
    const auto width =
        static_cast<int>(std::gcd(info.size, std::max<int64_t>(info.alignment / itemsize(info.dtype), 1)));
    const Storage from = inwards ? global(operand) : shared(operand);
    const Storage to = inwards ? shared(operand) : global(operand);
    const int64_t count = info.size / width;
    for (int64_t first = 0; first < count; first += block_threads) {
      const std::string guard =
          first + block_threads > count ? fmt::format("if (thread < {}) ", count - first) : "";
      const std::string address = fmt::format("(thread + {}) * {}", first, width);
      const std::string name =
          out_.variable(dialect.pack_type(info.dtype, width), dialect.empty_pack(), "copy");
      out_.line("{}{} = {};", guard, name, dialect.load_pack(from, address, width));
      stores.push_back(guard + dialect.store_pack(to, address, width, name));
    }
  }
  for (const std::string& store : stores) out_.line("{}", store);
}

void TaskWriter::write_stages() {
  const auto writes_variable = [&](const Stage& stage) {
    return std::ranges::any_of(stage.outputs, [&](int output) { return kernel_.operands[output].variable; });
  };
  const std::vector<Stage>& stages = task_.stages;
  std::vector<int> levels(stages.size());
  for (size_t i = 0; i < stages.size(); ++i) {
    for (size_t j = 0; j < i; ++j) {
      if (overlap(stages[i].inputs, stages[j].outputs)) {
        const bool is_own =
            plans_[i].thread_per_row && plans_[j].thread_per_row && follows_own_row(stages[j], stages[i]);
        levels[i] = std::max(levels[i], levels[j] + (is_own ? 0 : 1));
      }
      const bool waits = overlap(stages[i].outputs, stages[j].inputs) ||
                         (writes_variable(stages[i]) && ir::has_checks(*stages[j].operation));
      if (waits) levels[i] = std::max(levels[i], levels[j] + 1);
    }
  }
  for (int level = 0; level <= std::ranges::max(levels); ++level) {
    if (level > 0) out_.barrier();
    int first_thread = 0;
    for (size_t i = 0; i < stages.size(); ++i) {
      if (levels[i] != level || !plans_[i].thread_per_row) continue;
      first_thread = std::max(
          first_thread, static_cast<int>(round_up(stages[i].operation->nest()->extents[0], warp_threads)));
    }
    bool scratch_is_busy = false;
    for (size_t i = 0; i < stages.size(); ++i) {
      if (levels[i] != level) continue;
      if (kernel_.is_persistent() && writes_variable(stages[i]))
        out_.line("sound = {} == 0;", out_.element(stopped_flag(), "0"));
      if (plans_[i].operation->nest() == nullptr) {
        write_scatter(out_, plans_[i]);
        continue;
      }
      if (plans_[i].scratch_bytes() > 0 && std::exchange(scratch_is_busy, true)) out_.barrier();
      write_nest(out_, plans_[i], first_thread);
      if (!plans_[i].thread_per_row)
        first_thread = (first_thread + plans_[i].tiling.threads()) % block_threads;
    }
  }
}

void TaskWriter::write() {
  for (const auto& [operand, held] : held_) out_.place_in_shared(shared(operand), held.offset);
  if (rows_ > 0) {
    out_.line("const Index row_begin = block * {};", out_.size(rows_per_block_));
    out_.line("const Index row_end = least(row_begin + {}, {});", out_.size(rows_per_block_),
              out_.size(rows_));
  }
  write_copies(true);
  if (kernel_.is_persistent()) out_.store(stopped_flag(), "0", {"int(fault_raised())"}, "thread == 0");
  if (kernel_.is_persistent() ||
      std::ranges::any_of(held_, [](const auto& entry) { return entry.second.loaded; }))
    out_.barrier();
  if (!kernel_.is_persistent()) return write_stages();
  out_.open("for (Long repeat = 0; repeat < repeats; ++repeat)");
  write_stages();
  out_.barrier();
  out_.close();
  write_copies(false);
}

}  // namespace weft::gpu
