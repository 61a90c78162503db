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
  ScanTiling(const Type& type, int64_t length, const Target& target, bool looks_back = false)
      : lanes(static_cast<int>(std::gcd(type.shape[2], 16 / itemsize(compute_type(type.dtype))))),
        steps(looks_back && type.shape[2] == 1 ? static_cast<int>(16 / itemsize(compute_type(type.dtype)))
                                               : (lanes > 1 ? 4 : 8)),
        across(power_from(type.shape[2] / lanes, type.shape[2] > 256 ? 16 : 8)),
        groups(type.shape[0] * ceil_div(type.shape[1], length) * ceil_div(type.shape[2] / lanes, across)),
        along(power_from(ceil_div(length, steps), block_threads / across)) {
    // Wide lines fill the card by themselves, and then need no barrier.
    const int64_t enough = int64_t{8} * block_threads * target.processors;
    while (!looks_back && along > 1 && across * lanes >= 16 && groups * across * along >= 2 * enough)
      along /= 2;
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
        type_(stage.operation->outputs.back()),
        dtype_(compute_type(type_.dtype)),
        length_(call_.part > 0 ? call_.part : type_.shape[1]),
        parts_(ceil_div(type_.shape[1], length_)),
        t_(type_, length_, target, call_.looks_back) {}

  int64_t blocks() const override { return t_.blocks(); }

  void build(const Value& block) override {
    b_.kernel().choices.push_back(running_sum_choice(t_.along, t_.across));
    const Value parts = b_.size(parts_), bands = b_.size(ceil_div(type_.shape[2] / t_.lanes, t_.across));
    const int together = t_.across * t_.along;
    const Value group =
        call_.looks_back ? ticket() : b_.index(block * (block_threads / together) + thread() / together);
    const Value line = b_.index(group / bands / parts);
    rank_ = b_.index(group / bands % parts);
    const Value part = b_.index(call_.reverse ? parts - 1 - rank_ : rank_), begin = part * b_.size(length_);
    inner_ = b_.size(type_.shape[2]);
    const Value column = b_.index((group % bands * t_.across + field(thread(), 1, t_.across)) * t_.lanes);
    is_real_ = b_.let(group < b_.size(t_.groups) && column < inner_);
    first_ = b_.index((line * b_.size(type_.shape[1]) + begin) * inner_ + column);
    first_total_ = line * parts * inner_ + column;
    end_ = b_.index(choose(is_real_, least(b_.size(length_), b_.size(type_.shape[1]) - begin), 0));

    const Totals carry = start_totals(b_, ir::Op::add, dtype_, t_.lanes);
    const int span = t_.along * t_.steps;
    const int64_t turns = ceil_div(length_, span);
    const Value all_turns = call_.looks_back ? turns : b_.size(turns);
    const auto start_of = [&](const Value& turn) {
      const Value own = turn * span + field(thread(), t_.across, t_.along) * t_.steps;
      return b_.index(call_.reverse ? all_turns * span - t_.steps - own : own);
    };
    if (call_.looks_back) {
      std::vector<Stretch> held;
      for (int turn = 0; turn < turns; ++turn) held.push_back(load(start_of(turn)));
      scan(held, carry);
      const Totals earlier = look_back(carry);
      for (Stretch& stretch : held) {
        merge(b_, stretch.before, earlier.values);
        store(stretch);
      }
      return;
    }
    if (call_.part > 0) {
      merge(b_, carry,
            b_.load(b_.operand(stage_.inputs[1]), first_total_ + (part + (call_.reverse ? 1 : -1)) * inner_,
                    t_.lanes, is_real_ && 0 < rank_));
    }
    b_.loop(all_turns, 1, [&](const Value& turn) {
      std::vector held{load(start_of(turn))};
      scan(held, carry);
      store(held[0]);
    });
  }

 private:
  // What a thread has of one turn.
  struct Stretch {
    Value start;
    Values values;  // by step, and then by lane
    Totals before;
  };

  Value mailbox(const Value& place) const {
    return KernelBuilder::address_of(b_.operand(stage_.outputs[0]), place);
  }

  // Blocks take their parts in the order in which they start, so none waits for one that has not.
  Value ticket() {
    const Buffer passed = b_.shared("ticket", int32, 0, sizeof(int32_t));
    b_.when(thread() == 0, [&] {
      const Value taken = b_.variable(Scalar::int32, 0, "ticket");
      b_.add({Message{Message::take_ticket, {mailbox(0), taken}}});
      b_.store(passed, 0, {taken});
    });
    b_.barrier();
    Value number = b_.index(KernelBuilder::element(passed, 0));
    b_.barrier();  // before a Reduce takes that memory
    return number;
  }

  // The total of the earlier parts. They form a Fenwick tree with a branch for each thread along the line, so
  // the order of the sum is fixed: a part publishes the total of the largest subtree that it ends.
  Totals look_back(const Totals& own) {
    Totals earlier = start_totals(b_, ir::Op::add, dtype_, t_.lanes);
    const PackType type{dtype_, t_.lanes};
    const auto of_part = [&](const Value& rank) {
      return mailbox((first_total_ + rank * inner_) * (itemsize(dtype_) / 4) + 1);
    };
    const Value branch = field(thread(), t_.across, t_.along),
                leaves = b_.variable(Scalar::index, 1, "leaves");
    int levels = 1;
    for (int64_t reached = t_.along; reached < parts_; reached *= t_.along) ++levels;
    b_.loop(b_.size(levels), 1, [&](const Value&) {
      const Value subtree = b_.index(rank_ / leaves), digit = b_.index(subtree % t_.along);
      b_.when(is_real_ && branch == 0 && (rank_ + 1) % leaves == 0 && digit != t_.along - 1, [&] {
        Values totals;
        for (int lane = 0; lane < t_.lanes; ++lane)
          totals.push_back(sum(earlier.values[lane], own.values[lane]));
        b_.add({Message{Message::publish, {of_part(rank_), b_.let(pack(type, totals))}}});
      });
      const Value mail = b_.pack_variable(type, "mail");
      b_.when(is_real_ && branch < digit, [&] {
        b_.add({Message{Message::collect, {of_part((subtree - digit + branch + 1) * leaves - 1), mail}}});
      });
      const Totals siblings = start_totals(b_, ir::Op::add, dtype_, t_.lanes);
      for (int lane = 0; lane < t_.lanes; ++lane) b_.assign(siblings.values[lane], unpack(mail, lane));
      b_.add({Reduce{.totals = siblings, .apart = t_.across, .count = t_.along}});
      merge(b_, earlier, siblings.values);
      b_.assign(leaves, leaves * t_.along);
    });
    return earlier;
  }

  Value sum(const Value& a, const Value& b) const { return primitive(ir::Op::add, dtype_, dtype_, {a, b}); }

  // Calls `move(step, count)` for each run of steps that one access takes.
  void in_runs(const Value& start, const std::function<void(int, int)>& move) {
    const auto all = [&](int run) {
      for (int step = 0; step < t_.steps; step += run) move(step, run);
    };
    const int longest = std::min(t_.steps, 4);
    const int run = type_.shape[2] == 1 ? static_cast<int>(std::gcd(type_.shape[1], longest)) : 1;
    if (run == longest || type_.size() > type_.shape[1]) return all(run);
    // A single line is ragged only at its end.
    b_.when(start + (t_.steps - 1) < end_, [&] { all(longest); }, [&] { all(run); });
  }

  Stretch load(const Value& start) {
    Stretch stretch{start, start_totals(b_, ir::Op::add, dtype_, size_t{1} * t_.steps * t_.lanes).values,
                    start_totals(b_, ir::Op::add, dtype_, t_.lanes)};
    in_runs(start, [&](int step, int count) {
      const Values loaded = b_.load(b_.operand(stage_.inputs[call_.looks_back ? 1 : 0]),
                                    first_ + (start + step) * inner_, count * t_.lanes, start + step < end_);
      for (size_t i = 0; i < loaded.size(); ++i)
        b_.assign(stretch.values[size_t{1} * step * t_.lanes + i], loaded[i]);
    });
    return stretch;
  }

  // Sums along each stretch, and finds what comes before it. The carry gains their totals.
  void scan(std::vector<Stretch>& stretches, const Totals& carry) {
    Reduce across{.totals = {ir::Op::add, dtype_}, .apart = t_.across, .count = t_.along};
    for (Stretch& stretch : stretches) {
      const Totals own = start_totals(b_, ir::Op::add, dtype_, t_.lanes);
      for (int i = 0; i < t_.steps; ++i) {
        const auto lanes = stretch.values.begin() + int64_t{call_.reverse ? t_.steps - 1 - i : i} * t_.lanes;
        merge(b_, own, {lanes, lanes + t_.lanes});
        for (int lane = 0; lane < t_.lanes; ++lane) lanes[lane] = b_.let(own.values[lane]);
      }
      std::ranges::copy(own.values, std::back_inserter(across.totals.values));
      std::ranges::copy(stretch.before.values, std::back_inserter(across.before));
    }
    b_.add({across});
    auto total = across.totals.values.begin();
    for (const Stretch& stretch : stretches) {
      merge(b_, stretch.before, carry.values);
      merge(b_, carry, {total, total + t_.lanes});
      total += t_.lanes;
    }
  }

  void store(const Stretch& stretch) {
    Values sums;
    for (size_t i = 0; i < stretch.values.size(); ++i)
      sums.push_back(b_.let(sum(stretch.before.values[i % t_.lanes], stretch.values[i])));
    in_runs(stretch.start, [&](int step, int count) {
      const auto run = sums.begin() + int64_t{step} * t_.lanes;
      b_.store(b_.operand(stage_.outputs.back()), first_ + (stretch.start + step) * inner_,
               {run, run + int64_t{count} * t_.lanes}, stretch.start + step < end_);
    });
  }

  KernelBuilder& b_;
  const compiler::Stage& stage_;
  const ir::calls::RunningSum& call_;
  const Type& type_;
  DType dtype_;  // of the totals
  int64_t length_, parts_;
  ScanTiling t_;
  Value inner_, first_, end_, is_real_;
  Value rank_;         // how many parts come before this one
  Value first_total_;  // the place of its line's, among those of all parts
};

}  // namespace

int64_t running_sum_part(const Type& type, const Target& target) {
  // So many turns of a block take as long as the further launches.
  const int64_t few_turns = target.blocks_may_wait ? 3 : 8, turns_in_part = 2;
  const ScanTiling t(type, type.shape[1], target);
  const int64_t span = int64_t{t.along} * t.steps;
  if (t.blocks() >= int64_t{2} * target.processors || type.shape[1] <= few_turns * span) return 0;
  if (target.blocks_may_wait) {
    // A part stays in registers while it waits for the others. The longer it is, the rarer that wait.
    int64_t thread_bytes = 256;
    while (thread_bytes > 64 && type.bytes() < thread_bytes * block_threads * target.processors)
      thread_bytes /= 2;
    return t.along * (thread_bytes / (t.lanes * itemsize(compute_type(type.dtype))));
  }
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
