#include "backends/gpu/strategies/block_task.hpp"

#include <algorithm>
#include <utility>

#include "backends/gpu/strategies/block_plan.hpp"
#include "backends/gpu/strategies/choices.hpp"

namespace weft::gpu {
namespace {

using compiler::Stage;

bool overlap(const std::vector<int>& a, const std::vector<int>& b) {
  return std::ranges::find_first_of(a, b) != a.end();
}

// Whether each thread of `later` reads only what it wrote itself in `earlier`.
bool follows_own_row(const Stage& earlier, const Stage& later) {
  const ir::Nest& nest = *later.operation->nest();
  return nest.extents[0] == earlier.operation->nest()->extents[0] &&
         std::ranges::all_of(nest.reads, [&](const ir::Read& read) {
           return std::ranges::count(earlier.outputs, later.inputs[read.input]) == 0 ||
                  stays_in_row(nest, read);
         });
}

class BlockStrategy final : public Strategy {
 public:
  BlockStrategy(KernelBuilder& b, const compiler::Task& task, const Share& share)
      : b_(b), operands_(b.kernel().operands), stages_(task.stages), plan_(b.kernel(), task, share) {
    if (plan_.is_persistent()) position_ = task.as<compiler::Task::Persistent>()->position;
  }

  int64_t blocks() const override { return plan_.blocks; }

  void build(const Value& block) override {
    for (const StagePlan& stage : plan_.stages) b_.kernel().choices.push_back(to_string(stage));
    site_ = {.block = block, .scratch_offset = plan_.held_bytes};
    if (plan_.rows > 0) {
      site_.row_begin = b_.index(block * b_.size(plan_.rows_per_block));
      site_.row_end = b_.index(least(site_.row_begin + b_.size(plan_.rows_per_block), b_.size(plan_.rows)));
    }
    Copy in, out;
    for (const auto& [operand, held] : plan_.held) {
      Buffer& buffer = shared_[operand] = b_.shared("s", operands_[operand].dtype, held.offset, held.bytes);
      buffer.guarded = held.loaded;
      if (held.by_row) buffer.origin = site_.row_begin * b_.size(operands_[operand].size / plan_.rows);
      if (held.loaded) in.arrays.push_back({b_.operand(operand), buffer, operands_[operand].size});
      if (held.loaded && operands_[operand].written)
        out.arrays.push_back({buffer, b_.operand(operand), operands_[operand].size});
    }
    b_.add({in});
    if (!plan_.is_persistent()) {
      if (!in.arrays.empty()) b_.barrier();
      return build_stages();
    }
    b_.kernel().shared_bytes = std::max(b_.kernel().shared_bytes, plan_.held_bytes);
    b_.store(stopped_flag(), 0, {convert(Scalar::int32, builtin(Builtin::fault_raised))}, thread() == 0);
    b_.barrier();
    const auto step = [&](const Value& repeat) {
      repeat_ = repeat;
      build_stages();
      b_.barrier();
    };
    position_ ? while_positioned(step) : b_.loop(builtin(Builtin::repeats), 0, step, Scalar::int64);
    b_.add({out});
  }

 private:
  // What some of the block's threads do while the others do something else.
  struct Turn {
    int first, end;
    KernelBuilder::Body build;
  };

  void while_positioned(const std::function<void(const Value&)>& step) {
    const Value stored = KernelBuilder::element(
        shared_.contains(*position_) ? shared_[*position_] : b_.operand(*position_), 0);
    const Value position = b_.variable(Scalar::int64, stored, "position");
    const Value left = b_.variable(Scalar::int64, builtin(Builtin::repeats), "left");
    b_.add({While{-1 < position && 0 < left, b_.capture([&] {
                    b_.barrier();  // all have read the position before any writes it
                    step(position);
                    b_.assign(position, stored);
                    b_.assign(left, left - 1);
                  })}});
  }

  Buffer global(int operand) {
    Buffer buffer = b_.operand(operand);
    if (const int64_t stride = operands_[operand].stride; stride != 0)
      buffer.origin = repeat_ * b_.size(-stride);
    return buffer;
  }

  bool writes_variable(const Stage& stage) const {
    return std::ranges::any_of(stage.outputs, [&](int output) { return operands_[output].variable; });
  }

  // Stages of one level need no barrier between them.
  std::vector<int> levels() const {
    std::vector<int> found(stages_.size());
    for (size_t i = 0; i < stages_.size(); ++i) {
      for (size_t j = 0; j < i; ++j) {
        if (overlap(stages_[i].inputs, stages_[j].outputs)) {
          const bool is_own = plan_.stages[i].thread_per_row && plan_.stages[j].thread_per_row &&
                              follows_own_row(stages_[j], stages_[i]);
          found[i] = std::max(found[i], found[j] + (is_own ? 0 : 1));
        }
        const bool waits = overlap(stages_[i].outputs, stages_[j].inputs) ||
                           (writes_variable(stages_[i]) && ir::has_checks(*stages_[j].operation));
        if (waits) found[i] = std::max(found[i], found[j] + 1);
      }
    }
    return found;
  }

  void build_stage(size_t i, int first_thread) {
    StageSite site = site_;
    site.first_thread = first_thread;
    for (const int input : stages_[i].inputs)
      site.inputs.push_back(plan_.reads_held(i, input) ? shared_[input] : global(input));
    for (const int output : stages_[i].outputs) {
      std::vector<Buffer>& places = site.outputs.emplace_back();
      const bool is_held = plan_.held.contains(output);
      if (is_held) places.push_back(shared_[output]);
      if (!operands_[output].local && !(is_held && plan_.held.at(output).loaded))
        places.push_back(global(output));
    }
    build_tiled(b_, plan_.stages[i], site);
  }

  int64_t rows_of(size_t stage) const { return stages_[stage].operation->nest()->extents[0]; }

  void build_level(std::vector<size_t> level) {
    if (plan_.is_persistent() &&
        std::ranges::any_of(level, [&](size_t i) { return writes_variable(stages_[i]); }))
      b_.assign(b_.guard(), KernelBuilder::element(stopped_flag(), 0) == 0);
    const auto others =
        std::ranges::stable_partition(level, [&](size_t i) { return plan_.stages[i].thread_per_row; });
    std::vector<Turn> turns;
    // Within one branch, a row's values pass from stage to stage in registers.
    for (auto stage = level.begin(); stage != others.begin();) {
      const int64_t rows = rows_of(*stage);
      const auto end = std::find_if(stage, others.begin(), [&](size_t i) { return rows_of(i) != rows; });
      build_turns(std::exchange(turns, {}));
      turns.push_back({0, static_cast<int>(round_up(rows, warp_threads)), [=, this] {
                         b_.when(thread() < b_.size(rows), [&] {
                           for (const size_t i : std::span(stage, end)) build_stage(i, 0);
                         });
                       }});
      stage = end;
    }
    bool scratch_is_busy = false;
    for (const size_t i : others) {
      const StagePlan& plan = plan_.stages[i];
      const int threads = plan.scratch_bytes() > 0 ? block_threads : plan.tiling.threads();
      if (!turns.empty() && turns.back().end + threads > block_threads) build_turns(std::exchange(turns, {}));
      if (plan.scratch_bytes() > 0 && std::exchange(scratch_is_busy, true)) b_.barrier();
      const int first = turns.empty() ? 0 : turns.back().end;
      turns.push_back({first, first + threads, [=, this] { build_stage(i, first); }});
    }
    build_turns(turns);
  }

  // A warp takes as long to skip a small stage as to run a third of it, so it finds its own by bisection.
  void build_turns(std::span<const Turn> turns) {
    if (turns.empty()) return;
    if (turns.size() == 1) return turns[0].build();
    const size_t half = turns.size() / 2;
    b_.when(
        thread() < turns[half].first, [&] { build_turns(turns.first(half)); },
        [&] { build_turns(turns.subspan(half)); });
  }

  void build_stages() {
    const std::vector<int> level_of = levels();
    std::vector<std::vector<size_t>> members(std::ranges::max(level_of) + 1);
    for (size_t i = 0; i < stages_.size(); ++i) members[level_of[i]].push_back(i);
    for (size_t level = 0; level < members.size(); ++level) {
      if (level > 0) b_.barrier();
      build_level(std::move(members[level]));
    }
  }

  KernelBuilder& b_;
  const std::vector<compiler::Operand>& operands_;
  const std::vector<Stage>& stages_;
  BlockPlan plan_;
  StageSite site_;
  std::map<int, Buffer> shared_;
  std::optional<int> position_;  // the operand, in a dynamic loop
  Value repeat_;
};

}  // namespace

std::unique_ptr<Strategy> plan_block_task(KernelBuilder& b, const compiler::Task& task, const Share& share) {
  return std::make_unique<BlockStrategy>(b, task, share);
}

}  // namespace weft::gpu
