#include "backends/gpu/strategies/running_sum.hpp"

#include <algorithm>
#include <bit>
#include <numeric>

#include "backends/gpu/kernel/totals.hpp"
#include "backends/gpu/strategies/choices.hpp"

namespace weft::gpu {
namespace {

// From its lowest bits up, a thread's number names some neighbouring columns, a few steps of the line, and a
// line.
struct ScanTiling {
  ScanTiling(const Type& type, int64_t length, const Target& target)
      : lanes(static_cast<int>(std::gcd(type.shape[2], 16 / itemsize(compute_type(type.dtype))))),
        steps(lanes > 1 ? 4 : 8),
        across(power_from(type.shape[2] / lanes, type.shape[2] > 256 ? 16 : 8)),
        groups(type.shape[0] * ceil_div(type.shape[1], length) * ceil_div(type.shape[2] / lanes, across)),
        along(power_from(ceil_div(length, steps), block_threads / across)) {
    // Wide lines fill the card by themselves, and then need no barrier.
    const int64_t enough = int64_t{8} * block_threads * target.processors;
    while (along > 1 && across * lanes >= 16 && groups * across * along >= 2 * enough) along /= 2;
  }

  static int power_from(int64_t value, int limit) {
    return static_cast<int>(std::bit_ceil(static_cast<uint64_t>(std::min<int64_t>(value, limit))));
  }

  int64_t blocks() const { return ceil_div(groups * across * along, block_threads); }

  int lanes, steps, across;
  int64_t groups;  // of lines that lie side by side
  int along;
};

class RunningSumStrategy final : public Strategy {
 public:
  RunningSumStrategy(KernelBuilder& b, const compiler::Stage& stage, const Target& target)
      : b_(b),
        stage_(stage),
        call_(*stage.operation->call_to<ir::calls::RunningSum>()),
        type_(stage.operation->inputs[0]),
        dtype_(compute_type(type_.dtype)),
        length_(call_.part > 0 ? call_.part : type_.shape[1]),
        t_(type_, length_, target) {}

  int64_t blocks() const override { return t_.blocks(); }

  void build(const Value& block) override {
    b_.kernel().choices.push_back(running_sum_choice(t_.along, t_.across));
    const int64_t parts = ceil_div(type_.shape[1], length_),
                  bands = ceil_div(type_.shape[2] / t_.lanes, t_.across);
    const int together = t_.across * t_.along;
    const Value group = b_.index(block * (block_threads / together) + thread() / together);
    const Value line = b_.index(group / b_.size(bands)), part = b_.index(line % b_.size(parts));
    inner_ = b_.size(type_.shape[2]);
    const Value column =
        b_.index((group % b_.size(bands) * t_.across + field(thread(), 1, t_.across)) * t_.lanes);
    const Value is_real = b_.let(group < b_.size(t_.groups) && column < inner_),
                begin = part * b_.size(length_);
    first_ = b_.index((line / b_.size(parts) * b_.size(type_.shape[1]) + begin) * inner_ + column);
    end_ = b_.index(choose(is_real, least(b_.size(length_), b_.size(type_.shape[1]) - begin), 0));

    const Totals carry = start_totals(b_, ir::Op::add, dtype_, t_.lanes);
    if (call_.part > 0) {
      const Value has_earlier = call_.reverse ? part + 1 < b_.size(parts) : 0 < part;
      merge(b_, carry,
            b_.load(b_.operand(stage_.inputs[1]), (line + (call_.reverse ? 1 : -1)) * inner_ + column,
                    t_.lanes, is_real && has_earlier));
    }
    const int span = t_.along * t_.steps;
    const Value turns = b_.size(ceil_div(length_, span));
    b_.loop(turns, 1, [&](const Value& turn) {
      const Value own = turn * span + field(thread(), t_.across, t_.along) * t_.steps;
      add_stretch(b_.index(call_.reverse ? turns * span - t_.steps - own : own), carry);
    });
  }

 private:
  // Calls `move(step, count)` for each run of steps that one access takes.
  void in_runs(const Value& start, const std::function<void(int, int)>& move) {
    const auto all = [&](int run) {
      for (int step = 0; step < t_.steps; step += run) move(step, run);
    };
    const int run = type_.shape[2] == 1 ? static_cast<int>(std::gcd(type_.shape[1], int64_t{4})) : 1;
    if (run == 4 || type_.size() > type_.shape[1]) return all(run);
    // A single line is ragged only at its end.
    b_.when(start + (t_.steps - 1) < end_, [&] { all(4); }, [&] { all(run); });
  }

  void add_stretch(const Value& start, const Totals& carry) {
    const auto address = [&](int step) { return first_ + (start + step) * inner_; };
    // By step, and then by lane.
    Values values = start_totals(b_, ir::Op::add, dtype_, size_t{1} * t_.steps * t_.lanes).values;
    in_runs(start, [&](int step, int count) {
      const Values loaded =
          b_.load(b_.operand(stage_.inputs[0]), address(step), count * t_.lanes, start + step < end_);
      for (size_t i = 0; i < loaded.size(); ++i)
        b_.assign(values[size_t{1} * step * t_.lanes + i], loaded[i]);
    });
    const Totals own = start_totals(b_, ir::Op::add, dtype_, t_.lanes);
    const Totals before = start_totals(b_, ir::Op::add, dtype_, t_.lanes);
    for (int i = 0; i < t_.steps; ++i) {
      const auto lanes = values.begin() + int64_t{call_.reverse ? t_.steps - 1 - i : i} * t_.lanes;
      merge(b_, own, {lanes, lanes + t_.lanes});
      for (int lane = 0; lane < t_.lanes; ++lane) lanes[lane] = b_.let(own.values[lane]);
    }
    b_.add({Reduce{.totals = own, .apart = t_.across, .count = t_.along, .before = before.values}});
    merge(b_, before, carry.values);
    merge(b_, carry, own.values);
    for (size_t i = 0; i < values.size(); ++i)
      values[i] = b_.let(primitive(ir::Op::add, dtype_, dtype_, {before.values[i % t_.lanes], values[i]}));
    in_runs(start, [&](int step, int count) {
      const auto run = values.begin() + int64_t{step} * t_.lanes;
      b_.store(b_.operand(stage_.outputs[0]), address(step), {run, run + int64_t{count} * t_.lanes},
               start + step < end_);
    });
  }

  KernelBuilder& b_;
  const compiler::Stage& stage_;
  const ir::calls::RunningSum& call_;
  const Type& type_;
  DType dtype_;  // of the totals
  int64_t length_;
  ScanTiling t_;
  Value inner_, first_, end_;
};

}  // namespace

int64_t running_sum_part(const Type& type, const Target& target) {
  // So many turns of a block take as long as two more launches.
  constexpr int64_t few_turns = 8, turns_in_part = 2;
  const ScanTiling t(type, type.shape[1], target);
  const int64_t span = int64_t{t.along} * t.steps;
  if (t.blocks() >= int64_t{2} * target.processors || type.shape[1] <= few_turns * span) return 0;
  const int64_t parts = ceil_div(int64_t{16} * target.processors, t.blocks());
  return span *
         std::max(turns_in_part,
                  static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(type.shape[1] / span / parts))));
}

std::unique_ptr<Strategy> plan_running_sum(KernelBuilder& b, const compiler::Stage& stage,
                                           const Target& target) {
  return std::make_unique<RunningSumStrategy>(b, stage, target);
}

}  // namespace weft::gpu
