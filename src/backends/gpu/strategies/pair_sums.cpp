#include "backends/gpu/strategies/pair_sums.hpp"

#include <algorithm>
#include <cmath>

#include "backends/gpu/kernel/expressions.hpp"
#include "backends/gpu/kernel/totals.hpp"
#include "backends/gpu/strategies/choices.hpp"

namespace weft::gpu {
namespace {

using namespace ir;

int64_t batch_of(const Nest& terms) { return points(terms, only_loop(terms.rank - 2) - 1); }

class PairSumStrategy final : public Strategy {
 public:
  PairSumStrategy(KernelBuilder& b, const compiler::Stage& stage, const Target& target)
      : b_(b),
        stage_(stage),
        call_(*stage.operation->call_to<calls::PairSums>()),
        nest_(*stage.operation->call()->definition->nodes[0].operation->nest()),
        row_(nest_.rank - 2),
        column_(nest_.rank - 1),
        lanes_(target.shuffle_lanes),
        held_(static_cast<int>(call_.held_rows)),
        row_parts_(ceil_div(nest_.extents[row_], call_.rows)),
        column_parts_(ceil_div(nest_.extents[column_], call_.columns)) {
    for (const int input : stage.inputs) inputs_.push_back(b.operand(input));
  }

  int64_t blocks() const override { return ceil_div(warps() * lanes_, block_threads); }

  void build(const Value& block) override {
    b_.kernel().choices.push_back(pair_sums_choice(held_, row_parts_, column_parts_));
    const Value warp = b_.index(block * (block_threads / lanes_) + thread() / lanes_);
    b_.when(warp < b_.size(warps()), [&] {
      const Value across = b_.size(column_parts_), down = b_.size(row_parts_);
      column_part_ = b_.index(warp % across);
      row_part_ = b_.index(warp / across % down);
      batch_ = b_.index(warp / across / down);
      b_.loop(b_.size(call_.rows / (int64_t{held_} * lanes_)), 1, [&](const Value& turn) { add_rows(turn); });
    });
  }

 private:
  // The totals of one term: one for each held row, or one for the column.
  struct Sum {
    ExprId term;
    size_t output;
    int64_t plane;  // within that output
    Values totals;
  };

  int64_t warps() const { return batch_of(nest_) * row_parts_ * column_parts_; }
  Value lane() const { return field(thread(), 1, lanes_); }
  DType dtype() const { return nest_.code[nest_.results[0]].dtype; }
  Value is_within(const Value& index, int loop, int64_t part) {
    const bool fits = nest_.extents[loop] % part == 0 && !b_.sizes_as_arguments();
    return fits ? truth(true) : b_.let(index < b_.size(nest_.extents[loop]));
  }
  Value clamped(const Value& index, int loop, const Value& is_inside) {
    return is_inside.known() == 1 ? index : b_.index(least(index, b_.size(nest_.extents[loop] - 1)));
  }

  std::vector<Sum> start_sums(bool over_rows) {
    std::vector<Sum> sums;
    auto term = nest_.results.begin();
    for (size_t output = 0; output < call_.over_rows.size(); ++output) {
      for (int64_t plane = 0; plane < stage_.operation->outputs[output].shape[1]; ++plane, ++term) {
        if (call_.over_rows[output] == over_rows)
          sums.push_back(
              {*term, output, plane, start_totals(b_, Op::add, dtype(), over_rows ? 1 : held_).values});
      }
    }
    return sums;
  }

  Value address(const Sum& sum, const Value& part, const Value& own) {
    const Shape& shape = stage_.operation->outputs[sum.output].shape;
    return ((part * shape[1] + sum.plane) * b_.size(batch_of(nest_)) + batch_) * b_.size(shape.back()) + own;
  }

  void add_rows(const Value& turn) {
    Expressions values(b_, nest_, inputs_, {Tiled{row_, held_, false}});
    values.serve_sums();
    Value rest = batch_;
    for (int loop = row_ - 1; loop >= 0; --loop) {
      values.bind(loop, {b_.index(rest % b_.size(nest_.extents[loop]))});
      rest = rest / b_.size(nest_.extents[loop]);
    }
    Values rows;
    has_row_.clear();
    for (int i = 0; i < held_; ++i) {
      const Value row = b_.index(row_part_ * b_.size(call_.rows) + (turn * held_ + i) * lanes_ + lane());
      rows.push_back(clamped(row, row_, has_row_.emplace_back(is_within(row, row_, call_.rows))));
    }
    values.bind(row_, rows);
    values.write(nest_.results);
    row_sums_ = start_sums(false);
    b_.loop(b_.size(call_.columns / lanes_), 1, [&](const Value& step) {
      const Value first = b_.index(column_part_ * b_.size(call_.columns) + step * lanes_);
      column_sums_ = start_sums(true);
      circulate(values, first, lane(), lanes_ / 2);
      // The same thread comes back to the same totals with its next rows.
      const Value own = b_.index(first + lane());
      b_.when(is_within(own, column_, call_.columns), [&] {
        for (const Sum& sum : column_sums_) {
          const Buffer to = b_.operand(stage_.outputs[sum.output]);
          const Value place = b_.index(address(sum, row_part_, own));
          b_.store(to, place, {b_.let(b_.load(to, place, 1, 0 < turn)[0] + sum.totals[0])});
        }
      });
    });
    for (const Sum& sum : row_sums_) {
      for (int i = 0; i < held_; ++i)
        b_.store(b_.operand(stage_.outputs[sum.output]), address(sum, column_part_, rows[i]), {sum.totals[i]},
                 has_row_[i]);
    }
  }

  // Meets the column of each lane within twice that distance. The totals end where they began.
  void circulate(Expressions& values, const Value& first, const Value& home, int distance) {
    if (distance == 0) return add_pairs(values, b_.index(first + home));
    b_.loop(
        2, 1,
        [&](const Value& half) {
          const Value other = b_.let(primitive(Op::bit_xor, int32, int32, {home, half * distance}));
          circulate(values, first, other, distance / 2);
          for (const Sum& sum : column_sums_) {
            const Value& total = sum.totals[0];
            b_.assign(total, Value({Expression::Shuffle{distance, dtype()}, total->type, {total}}));
          }
        },
        Scalar::int32);
  }

  void add_pairs(Expressions& values, const Value& column) {
    const Value has_column = is_within(column, column_, call_.columns);
    values.bind(column_, {clamped(column, column_, has_column)});
    values.write(nest_.results);
    for (int i = 0; i < held_; ++i) {
      b_.when(has_column && has_row_[i], [&] {
        for (const Sum& sum : row_sums_) values.add_term(sum.totals[i], sum.term, {i, 0, 0});
        for (const Sum& sum : column_sums_) values.add_term(sum.totals[0], sum.term, {i, 0, 0});
      });
    }
  }

  KernelBuilder& b_;
  const compiler::Stage& stage_;
  const calls::PairSums& call_;
  const Nest& nest_;
  int row_, column_;  // loops
  int lanes_, held_;
  int64_t row_parts_, column_parts_;
  std::vector<Buffer> inputs_;
  Value batch_, row_part_, column_part_;
  Values has_row_;
  std::vector<Sum> row_sums_, column_sums_;
};

}  // namespace

calls::PairSums cut_pairs(const Nest& terms, int64_t row_terms, const Target& target) {
  const int row = terms.rank - 2;
  const std::vector<LoopSet> free = free_loops(terms);
  int64_t kept = row_terms + 1;
  for (ExprId id = 0; id < std::ssize(free); ++id)
    kept += terms.code[id].op == Op::read && (free[id] & only_loop(row)) != 0 ? 1 : 0;
  constexpr int64_t held_bytes = 288;  // of a thread's registers
  const int64_t most =
      std::clamp<int64_t>(held_bytes / kept / itemsize(terms.code[terms.results[0]].dtype), 1, 8);

  const int64_t row_steps = ceil_div(terms.extents[row], target.shuffle_lanes),
                column_steps = ceil_div(terms.extents[row + 1], target.shuffle_lanes);
  const int64_t tiles = ceil_div(row_steps, most), held = ceil_div(row_steps, tiles);
  // All warps run at once. As many parts each way leave the fewest partial totals.
  const int64_t warps = std::max<int64_t>(
      int64_t{target.processors} * blocks_at_once * block_threads / target.shuffle_lanes / batch_of(terms),
      1);
  const int64_t turns =
      ceil_div(tiles, std::max(static_cast<int64_t>(std::sqrt(warps)), warps / column_steps));
  const int64_t steps = ceil_div(column_steps, warps / ceil_div(tiles, turns));
  return {.held_rows = held,
          .rows = turns * held * target.shuffle_lanes,
          .columns = steps * target.shuffle_lanes};
}

std::unique_ptr<Strategy> plan_pair_sums(KernelBuilder& b, const compiler::Stage& stage,
                                         const Target& target) {
  return std::make_unique<PairSumStrategy>(b, stage, target);
}

}  // namespace weft::gpu
