#include "backends/gpu/sweep.hpp"

#include <algorithm>

namespace weft::gpu {

using namespace ir;

SweepWriter::SweepWriter(Writer& out, const compiler::Fusion& kernel, const compiler::Task& task,
                         const Target& target, int processors)
    : out_(out),
      frame_(task.as<compiler::Task::RowReduction>()->shape),
      code_(kernel, task),
      t_(choose_sweep_tiling(code_, frame_, kernel.tasks.size() == 1 && out.dialect().sizes_blocks(),
                             processors, target.largest_cluster)),
      team_meetings_(out, t_.team, t_.side_by_side, static_cast<int>(code_.reductions().size()), t_.lanes),
      meetings_(out, t_.threads, team_meetings_.shared_bytes()) {
  if (out.dialect().shuffle_lanes() < warp_threads) t_.row_steps = 1;
}

int64_t SweepWriter::block_rows() const {
  return code_.tallied_rows > 0 ? code_.tallied_rows : int64_t{t_.rows_at_once()} * t_.row_steps;
}

// The first `safe` steps are known to be before the end.
SweepWriter::Steps SweepWriter::steps_from(const std::string& first, int count, int stride,
                                           const std::string& end, int safe) {
  Steps steps;
  const std::string start = out_.let("Index", first);
  for (int step = 0; step < count; ++step) {
    const std::string index = fmt::format("({} + {})", start, step * stride);
    steps.valid.push_back(step < safe ? "" : fmt::format("{} < {}", index, end));
    steps.indices.push_back(step < safe ? index
                                        : out_.let("Index", fmt::format("least({}, {} - 1)", index, end)));
  }
  return steps;
}

void SweepWriter::bind_rows(Expressions& values, const std::string& turn) {
  const int side = t_.side_by_side, span = t_.rows_at_once() * t_.row_steps;
  const std::string begin = fmt::format(
      "(block / {}) * {}", t_.team, code_.tallied_rows > 0 ? out_.size(block_rows()) : std::to_string(span));
  const std::string first = fmt::format("{} + {} * {} + {} * {} + {}", begin, turn, span,
                                        field("thread", side * t_.row_threads, t_.rows_at_once() / side),
                                        side, field("thread", 1, side));
  const int64_t rows = code_.tallied_rows > 0 ? block_rows() : code_.extent(code_.row);
  const std::string end =
      code_.tallied_rows > 0 ? fmt::format("({} + {})", begin, out_.size(rows)) : out_.size(rows);
  const bool fits = !out_.sizes_as_arguments() && rows % span == 0;
  rows_ = steps_from(first, t_.row_steps, t_.rows_at_once(), end, fits ? t_.row_steps : 0);
  if (code_.row >= 0) values.bind(code_.row, rows_.indices);
  for (const std::string& row : rows_.indices) {
    std::string start =
        fmt::format("{} * {}", row, frame_.inner == 1 ? out_.size(frame_.width) : std::to_string(t_.lanes));
    if (frame_.inner > 1 && frame_.outer > 1) {
      start += fmt::format(" + Index(Natural({}) / Natural({})) * {}", row,
                           out_.size(frame_.inner / t_.lanes), out_.size((frame_.width - 1) * frame_.inner));
    }
    starts_.push_back(out_.let("Index", start));
  }
}

void SweepWriter::bind_columns(Expressions& values, const std::string& turn) {
  const int span = t_.team_threads() * t_.column_steps;
  const bool fits = !out_.sizes_as_arguments() && code_.extent(code_.column) % span == 0;
  const int safe = fits ? t_.column_steps : (t_.turns == 1 ? t_.column_steps - 1 : 0);
  columns_ = steps_from(fmt::format("{} * {} + {}", turn, span, share_), t_.column_steps, t_.team_threads(),
                        out_.size(code_.extent(code_.column)), safe);
  if (code_.column >= 0) values.bind(code_.column, columns_.indices);
}

// With a branch, the compiler would move the term's loads into it, where each waits for the one before.
void SweepWriter::add_term(Op combine, DType dtype, const std::string& total, std::string term,
                           const std::string& condition) {
  if (!condition.empty()) {
    term = out_.let(value_type(dtype), fmt::format("{} ? {} : {}", condition, term,
                                                   out_.constant(identity(combine, dtype), dtype)));
  }
  out_.combine(combine, dtype, total, term);
}

void SweepWriter::accumulate(Expressions& values, ExprId reduction) {
  const DType dtype = code_.nest.code[reduction].dtype;
  const Op combine = code_.nest.reduction_at(reduction).combine;
  const int together = frame_.inner == 1 ? t_.lanes : 1;
  for (int step = 0; step < t_.column_steps; ++step) {
    for (const Point& point : values.points(reduction)) {
      Texts terms(together);
      for (int i = 0; i < together; ++i)
        terms[i] = values.at(code_.nest.code[reduction].args[0], {point[0], step, point[2] + i});
      for (int half = together / 2; half > 0; half /= 2) {
        for (int i = 0; i < half; ++i)
          terms[i] = out_.let(value_type(dtype),
                              out_.dialect().primitive(combine, dtype, dtype, {terms[i], terms[i + half]}));
      }
      add_term(combine, dtype, values.at(reduction, point), terms[0], columns_.valid[step]);
    }
  }
}

void SweepWriter::store(const Storage& storage, const std::string& address, const Texts& values,
                        const std::string& condition) {
  const int64_t width =
      std::clamp<int64_t>(storage.alignment / itemsize(storage.dtype), 1, std::ssize(values));
  for (auto first = values.begin(); first != values.end(); first += width)
    out_.store(storage, fmt::format("{} + {}", address, first - values.begin()), {first, first + width},
               condition);
}

void SweepWriter::write_result(Expressions& values, const Result& result) {
  const bool is_row = result.kind == Result::row;
  const int lanes = is_row && frame_.inner == 1 ? 1 : t_.lanes;
  const std::string stride = frame_.inner == 1 ? std::to_string(lanes) : out_.size(frame_.inner);
  for (int row = 0; row < t_.row_steps; ++row) {
    for (int step = 0; step < (is_row ? 1 : t_.column_steps); ++step) {
      Texts pack(lanes);
      for (int lane = 0; lane < lanes; ++lane) pack[lane] = values.at(result.value, {row, step, lane});
      if (is_row) {
        store(result.storage, fmt::format("{} * {}", rows_.indices[row], lanes), pack,
              all_of({rows_.valid[row], share_ + " == 0"}));
      } else if (result.kind == Result::element) {
        store(result.storage, fmt::format("{} + {} * {}", starts_[row], columns_.indices[step], stride), pack,
              all_of({rows_.valid[row], columns_.valid[step]}));
      } else {
        for (int lane = 0; lane < lanes; ++lane)
          add_term(Op::add, code_.nest.code[result.value].dtype, tallies_[&result][step][lane], pack[lane],
                   rows_.valid[row]);
      }
    }
  }
}

void SweepWriter::write_elements(Expressions& values, const SweepCode::Pass& pass) {
  values.write(code_.roots(pass));
  for (const ExprId reduction : pass.reductions) accumulate(values, reduction);
  for (const Result& result : pass.results) {
    if (result.kind != Result::row) write_result(values, result);
  }
}

void SweepWriter::write_pass(Expressions& values, const SweepCode::Pass& pass) {
  for (const ExprId reduction : pass.reductions) values.start(reduction);
  const std::vector<ExprId> roots = code_.roots(pass);
  if (t_.turns == 1) {
    write_elements(values, pass);
  } else if (!roots.empty()) {
    values.write(roots);
    Expressions inside = values;
    bind_columns(inside, out_.open_loop(out_.size(t_.turns), 1));
    write_elements(inside, pass);
    out_.close();
  }
  for (const Result& result : pass.results) {
    if (result.kind != Result::row) continue;
    values.write({result.value});
    write_result(values, result);
  }
  for (const ExprId reduction : pass.reductions) {
    Texts totals;
    for (const Point& point : values.points(reduction)) totals.push_back(values.at(reduction, point));
    const Op combine = code_.nest.reduction_at(reduction).combine;
    const DType dtype = code_.nest.code[reduction].dtype;
    meetings_.write({t_.side_by_side, t_.row_threads}, combine, dtype, totals);
    team_meetings_.write(combine, dtype, totals);
  }
}

void SweepWriter::write_rows(Expressions& values, const std::string& turn) {
  bind_rows(values, turn);
  if (t_.turns == 1) {
    // No compiler moves a load ahead of a shuffle or a store.
    values.write(code_.streams);
    if (std::ssize(code_.other_reads) * t_.column_steps * t_.lanes <= 32) values.write(code_.other_reads);
  }
  for (const SweepCode::Pass& pass : code_.passes) write_pass(values, pass);
}

// Each thread keeps the sums of its own columns while the block goes through its rows.
void SweepWriter::write_with_tallies(Expressions& values) {
  std::vector<const Result*> all;
  for (const SweepCode::Pass& pass : code_.passes) {
    for (const Result& result : pass.results) {
      if (result.kind != Result::tally) continue;
      const DType dtype = code_.nest.code[all.emplace_back(&result)->value].dtype;
      for (Texts& totals : tallies_[&result] = std::vector(t_.column_steps, Texts(t_.lanes))) {
        for (std::string& total : totals) total = out_.variable(value_type(dtype), out_.constant({}, dtype));
      }
    }
  }
  write_rows(values, out_.open_loop(out_.size(ceil_div(block_rows(), t_.rows_at_once())), 1));
  meetings_.write_repeat();
  out_.close();
  for (const Result* result : all) {
    for (int step = 0; step < t_.column_steps; ++step) {
      const Texts& totals = tallies_[result][step];
      meetings_.write({t_.row_threads, t_.rows_at_once(), true}, Op::add,
                      code_.nest.code[result->value].dtype, totals);
      store(result->storage,
            fmt::format("block * {} + {} * {}", out_.size(frame_.width), columns_.indices[step], t_.lanes),
            totals, all_of({fmt::format("thread < {}", t_.row_threads), columns_.valid[step]}));
    }
  }
}

void SweepWriter::write() {
  Expressions values(out_, code_.nest, code_.inputs,
                     {Tiled{code_.row, code_.row < 0 ? 1 : t_.row_steps, false},
                      Tiled{code_.column, t_.column_steps, false}, Tiled{code_.lane, t_.lanes}});
  team_meetings_.write_opening();
  share_ = out_.let("int", fmt::format("int({}) * {} + {}", field("block", 1, t_.team), t_.row_threads,
                                       field("thread", t_.side_by_side, t_.row_threads)));
  Texts lanes(t_.lanes);
  for (int lane = 0; lane < t_.lanes; ++lane) lanes[lane] = std::to_string(lane);
  if (code_.lane >= 0) values.bind(code_.lane, lanes);
  if (t_.turns == 1) bind_columns(values, "0");
  code_.tallied_rows > 0 ? write_with_tallies(values) : write_rows(values, "0");
}

}  // namespace weft::gpu
