#include "backends/gpu/strategies/row_reduction.hpp"

#include <algorithm>
#include <map>

#include "backends/gpu/kernel/totals.hpp"
#include "backends/gpu/strategies/choices.hpp"
#include "backends/gpu/strategies/row_tiling.hpp"

namespace weft::gpu {
namespace {

using namespace ir;

class RowReductionStrategy final : public Strategy {
 public:
  RowReductionStrategy(KernelBuilder& b, const compiler::Task& task, const Share& share)
      : b_(b),
        shape_(task.as<compiler::Task::RowReduction>()->shape),
        code_(b, task),
        t_(choose_row_tiling(code_, shape_, share.target, share.is_alone, share.processors)) {
    if (!share.is_alone) return;
    b.kernel().threads = t_.threads;
    b.kernel().cluster = t_.cluster;
    b.kernel().blocks_at_once = t_.blocks_at_once;
  }

  int64_t blocks() const override { return ceil_div(code_.extent(code_.row), block_rows()) * t_.cluster; }

  void build(const Value& block) override {
    b_.kernel().choices.push_back(to_string(t_));
    block_ = block;
    Expressions values(b_, code_.nest, code_.inputs,
                       {Tiled{code_.row, code_.row < 0 ? 1 : t_.row_steps, false},
                        Tiled{code_.column, t_.column_steps, false}, Tiled{code_.lane, t_.lanes}});
    share_ = b_.let(Scalar::int32, convert(Scalar::int32, field(block, 1, t_.cluster)) * t_.row_threads +
                                       field(thread(), t_.side_by_side, t_.row_threads));
    Values lanes;
    for (int lane = 0; lane < t_.lanes; ++lane) lanes.emplace_back(lane);
    if (code_.lane >= 0) values.bind(code_.lane, lanes);
    if (t_.turns == 1) bind_columns(values, 0);
    code_.summed_rows > 0 ? build_with_column_sums(values) : build_rows(values, 0);
  }

 private:
  using Result = RowCode::Result;
  // A thread's steps along a loop. Those past the end are clamped, so that reading is always safe.
  struct Steps {
    Values indices, valid;
  };

  int64_t block_rows() const {
    return code_.summed_rows > 0 ? code_.summed_rows : int64_t{t_.rows_at_once()} * t_.row_steps;
  }

  // The first `safe` steps are known to be before the end.
  Steps steps_from(const Value& first, int count, int stride, const Value& end, int safe) {
    Steps steps;
    const Value start = b_.index(first);
    for (int step = 0; step < count; ++step) {
      const Value index = start + step * stride;
      steps.valid.push_back(step < safe ? truth(true) : index < end);
      steps.indices.push_back(step < safe ? index : b_.index(least(index, end - 1)));
    }
    return steps;
  }

  void bind_rows(Expressions& values, const Value& turn) {
    const int side = t_.side_by_side, span = t_.rows_at_once() * t_.row_steps;
    const bool sums_columns = code_.summed_rows > 0;
    const int64_t rows = sums_columns ? block_rows() : code_.extent(code_.row);
    const Value begin = block_ / t_.cluster * (sums_columns ? b_.size(rows) : span);
    const Value first = begin + turn * span +
                        field(thread(), side * t_.row_threads, t_.rows_at_once() / side) * side +
                        field(thread(), 1, side);
    const bool fits = !b_.sizes_as_arguments() && rows % span == 0;
    rows_ = steps_from(first, t_.row_steps, t_.rows_at_once(), (sums_columns ? begin : 0) + b_.size(rows),
                       fits ? t_.row_steps : 0);
    if (code_.row >= 0) values.bind(code_.row, rows_.indices);
    for (const Value& row : rows_.indices) {
      Value start = row * (shape_.inner == 1 ? b_.size(shape_.width) : t_.lanes);
      if (shape_.inner > 1 && shape_.outer > 1) {
        const Value outer =
            convert(Scalar::natural, row) / convert(Scalar::natural, b_.size(shape_.inner / t_.lanes));
        start = start + convert(Scalar::index, outer) * b_.size((shape_.width - 1) * shape_.inner);
      }
      starts_.push_back(b_.index(start));
    }
  }

  void bind_columns(Expressions& values, const Value& turn) {
    const int span = t_.cluster_threads() * t_.column_steps;
    const bool fits = !b_.sizes_as_arguments() && code_.extent(code_.column) % span == 0;
    const int safe = fits ? t_.column_steps : (t_.turns == 1 ? t_.column_steps - 1 : 0);
    columns_ = steps_from(turn * span + share_, t_.column_steps, t_.cluster_threads(),
                          b_.size(code_.extent(code_.column)), safe);
    if (code_.column >= 0) values.bind(code_.column, columns_.indices);
  }

  // With a branch, the compiler would move the terms' loads into it, where each waits for the one before.
  void add_terms(const Totals& totals, Values terms, const Value& condition) {
    for (Value& term : terms) {
      if (condition.known() != 1)
        term = b_.let(
            choose(condition, term, b_.constant(identity(totals.combine, totals.dtype), totals.dtype)));
    }
    merge(b_, totals, terms);
  }

  void accumulate(Expressions& values, ExprId reduction) {
    const Totals all = values.totals(reduction);
    const int together = shape_.inner == 1 ? t_.lanes : 1;
    for (int step = 0; step < t_.column_steps; ++step) {
      for (const Point& point : values.points(reduction)) {
        Values terms(together);
        for (int i = 0; i < together; ++i)
          terms[i] = values.at(code_.nest.code[reduction].args[0], {point[0], step, point[2] + i});
        for (int half = together / 2; half > 0; half /= 2) {
          for (int i = 0; i < half; ++i)
            terms[i] = b_.let(primitive(all.combine, all.dtype, all.dtype, {terms[i], terms[i + half]}));
        }
        add_terms({all.combine, all.dtype, {values.at(reduction, point)}}, {terms[0]}, columns_.valid[step]);
      }
    }
  }

  TileLayout element_layout() {
    const Value stride = shape_.inner == 1 ? t_.lanes : b_.size(shape_.inner);
    return {{t_.row_steps, t_.column_steps, t_.lanes},
            2,
            t_.lanes,
            [this, stride](const Point& point) {
              return starts_[point[0]] + columns_.indices[point[1]] * stride;
            },
            [this](const Point& point) { return rows_.valid[point[0]] && columns_.valid[point[1]]; }};
  }

  TileLayout row_layout() {
    const int lanes = shape_.inner == 1 ? 1 : t_.lanes;
    return {{t_.row_steps, 1, lanes},
            2,
            lanes,
            [this, lanes](const Point& point) { return rows_.indices[point[0]] * lanes; },
            [this](const Point& point) { return rows_.valid[point[0]] && share_ == 0; }};
  }

  void add_to_column_sums(Expressions& values, const Result& result) {
    for (const Point& point : points_within({t_.row_steps, t_.column_steps, 1})) {
      Values terms;
      for (int lane = 0; lane < t_.lanes; ++lane)
        terms.push_back(values.at(result.value, {point[0], point[1], lane}));
      add_terms(column_sums_[&result][point[1]], terms, rows_.valid[point[0]]);
    }
  }

  void build_elements(Expressions& values, const RowCode::Pass& pass) {
    values.write(code_.roots(pass));
    for (const ExprId reduction : pass.reductions) accumulate(values, reduction);
    for (const Result& result : pass.results) {
      if (result.kind == Result::element) write_epilogue(b_, values, {result}, element_layout());
      if (result.kind == Result::column_sum) add_to_column_sums(values, result);
    }
  }

  void build_pass(Expressions& values, const RowCode::Pass& pass) {
    for (const ExprId reduction : pass.reductions) values.start(reduction);
    const std::vector<ExprId> roots = code_.roots(pass);
    if (t_.turns == 1) {
      build_elements(values, pass);
    } else if (!roots.empty()) {
      values.write(roots);
      b_.loop(b_.size(t_.turns), 1, [&](const Value& turn) {
        Expressions inside = values;
        bind_columns(inside, turn);
        build_elements(inside, pass);
      });
    }
    for (const Result& result : pass.results) {
      if (result.kind == Result::row) write_epilogue(b_, values, {result}, row_layout());
    }
    for (const ExprId reduction : pass.reductions)
      b_.add({Reduce{values.totals(reduction), t_.side_by_side, t_.row_threads, false, t_.cluster > 1}});
  }

  void build_rows(Expressions& values, const Value& turn) {
    bind_rows(values, turn);
    if (t_.turns == 1) {
      // No compiler moves a load ahead of a shuffle or a store.
      values.write(code_.streams);
      if (std::ssize(code_.other_reads) * t_.column_steps * t_.lanes <= 32) values.write(code_.other_reads);
    }
    for (const RowCode::Pass& pass : code_.passes) build_pass(values, pass);
  }

  // Each thread keeps the sums of its own columns while the block goes through its rows.
  void build_with_column_sums(Expressions& values) {
    std::vector<const Result*> all;
    for (const RowCode::Pass& pass : code_.passes) {
      for (const Result& result : pass.results) {
        if (result.kind != Result::column_sum) continue;
        const DType dtype = code_.nest.code[all.emplace_back(&result)->value].dtype;
        for (int step = 0; step < t_.column_steps; ++step)
          column_sums_[&result].push_back(start_totals(b_, Op::add, dtype, t_.lanes));
      }
    }
    b_.loop(b_.size(ceil_div(block_rows(), t_.rows_at_once())), 1,
            [&](const Value& turn) { build_rows(values, turn); });
    for (const Result* result : all) {
      for (int step = 0; step < t_.column_steps; ++step) {
        const Totals& totals = column_sums_[result][step];
        b_.add({Reduce{totals, t_.row_threads, t_.rows_at_once(), true}});
        b_.store(result->buffer, block_ * b_.size(shape_.width) + columns_.indices[step] * t_.lanes,
                 totals.values, thread() < t_.row_threads && columns_.valid[step]);
      }
    }
  }

  KernelBuilder& b_;
  compiler::RowShape shape_;
  RowCode code_;
  RowTiling t_;
  Value block_, share_;  // the thread's share of the row's columns
  Steps rows_, columns_;
  Values starts_;                                             // the address of each row's first element
  std::map<const Result*, std::vector<Totals>> column_sums_;  // for each step
};

}  // namespace

std::unique_ptr<Strategy> plan_row_reduction(KernelBuilder& b, const compiler::Task& task,
                                             const Share& share) {
  return std::make_unique<RowReductionStrategy>(b, task, share);
}

}  // namespace weft::gpu
