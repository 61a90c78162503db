#include "backends/gpu/sweep.hpp"

#include <algorithm>

#include "backends/gpu/text.hpp"

namespace weft::gpu {

using namespace ir;

SweepWriter::SweepWriter(Writer& out, const compiler::Kernel& kernel, const compiler::Task& task,
                         int processors)
    : out_(out),
      frame_(*task.frame),
      code_(kernel, task),
      t_(choose_sweep_tiling(code_, frame_, kernel.tasks.size() == 1 && out.dialect().sizes_blocks(),
                             processors)) {
  if (warp() < warp_threads) t_.row_steps = 1;
}

int64_t SweepWriter::blocks() const {
  return ceil_div(code_.extent(code_.row), int64_t{t_.rows_at_once()} * t_.row_steps);
}

// For one reduction: the totals of each warp.
int64_t SweepWriter::scratch_bytes() const {
  if (t_.row_threads == 1 || t_.row_threads * t_.side_by_side <= warp()) return 0;
  int64_t bytes = 0;
  for (const SweepCode::Pass& pass : code_.passes) {
    for (const ExprId id : pass.reductions) bytes = std::max(bytes, itemsize(code_.nest.code[id].dtype));
  }
  const int totals = t_.row_steps * (frame_.inner > 1 ? t_.lanes : 1);
  return round_up(bytes * totals * t_.threads / std::max(warp() / t_.side_by_side, 1), 16);
}

// The first `safe` steps are known to be before the end.
SweepWriter::Steps SweepWriter::steps_from(const std::string& first, int count, int stride, int64_t end,
                                           int safe) {
  Steps steps;
  const std::string start = out_.let("Index", first);
  for (int step = 0; step < count; ++step) {
    const std::string index = fmt::format("({} + {})", start, step * stride);
    steps.valid.push_back(step < safe ? "" : fmt::format("{} < {}", index, out_.size(end)));
    steps.indices.push_back(
        step < safe ? index : out_.let("Index", fmt::format("least({}, {} - 1)", index, out_.size(end))));
  }
  return steps;
}

void SweepWriter::bind_rows(Expressions& values) {
  const int side = t_.side_by_side, span = t_.rows_at_once() * t_.row_steps;
  share_ = out_.let("int", field("thread", side, t_.row_threads));
  const std::string first = fmt::format("block * {} + {} * {} + {}", span,
                                        field("thread", side * t_.row_threads, t_.rows_at_once() / side),
                                        side, field("thread", 1, side));
  const bool fits = !out_.sizes_as_arguments() && code_.extent(code_.row) % span == 0;
  rows_ =
      steps_from(first, t_.row_steps, t_.rows_at_once(), code_.extent(code_.row), fits ? t_.row_steps : 0);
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
  std::vector<std::string> lanes(t_.lanes);
  for (int lane = 0; lane < t_.lanes; ++lane) lanes[lane] = std::to_string(lane);
  if (code_.lane >= 0) values.bind(code_.lane, lanes);
}

void SweepWriter::bind_columns(Expressions& values, const std::string& turn) {
  const int span = t_.row_threads * t_.column_steps;
  const bool fits = !out_.sizes_as_arguments() && code_.extent(code_.column) % span == 0;
  const int safe = fits ? t_.column_steps : (t_.turns == 1 ? t_.column_steps - 1 : 0);
  columns_ = steps_from(fmt::format("{} * {} + {}", turn, span, share_), t_.column_steps, t_.row_threads,
                        code_.extent(code_.column), safe);
  if (code_.column >= 0) values.bind(code_.column, columns_.indices);
}

void SweepWriter::accumulate(Expressions& values, ExprId reduction) {
  const DType dtype = code_.nest.code[reduction].dtype;
  const Op combine = code_.nest.reduction_at(reduction).combine;
  const int together = frame_.inner == 1 ? t_.lanes : 1;
  for (int step = 0; step < t_.column_steps; ++step) {
    for (const Point& point : values.points(reduction)) {
      std::vector<std::string> terms(together);
      for (int i = 0; i < together; ++i)
        terms[i] = values.at(code_.nest.code[reduction].args[0], {point[0], step, point[2] + i});
      for (int half = together / 2; half > 0; half /= 2) {
        for (int i = 0; i < half; ++i)
          terms[i] = out_.let(value_type(dtype),
                              out_.dialect().primitive(combine, dtype, dtype, {terms[i], terms[i + half]}));
      }
      // The compiler would move loads into a branch, where each waits for the one before.
      if (!columns_.valid[step].empty()) {
        terms[0] = out_.let(value_type(dtype), fmt::format("{} ? {} : {}", columns_.valid[step], terms[0],
                                                           out_.constant(identity(combine, dtype), dtype)));
      }
      out_.combine(combine, dtype, values.at(reduction, point), terms[0]);
    }
  }
}

// Among `count` threads of a row, which all end with the same totals.
void SweepWriter::shuffle(ExprId reduction, const std::vector<std::string>& totals, int count) {
  const DType dtype = code_.nest.code[reduction].dtype;
  for (int distance = count / 2; distance > 0; distance /= 2) {
    for (const std::string& total : totals) {
      const std::string other = out_.dialect().shuffle_xor(dtype, total, distance * t_.side_by_side);
      out_.combine(code_.nest.reduction_at(reduction).combine, dtype, total,
                   out_.let(value_type(dtype), other));
    }
  }
}

// Meetings alternate between two places in shared memory, so that each needs only one barrier.
void SweepWriter::meet(ExprId reduction, const std::vector<std::string>& totals) {
  const int side = t_.side_by_side;
  const int in_warp = std::clamp(warp() / side, 1, t_.row_threads);
  shuffle(reduction, totals, in_warp);
  const int warps = t_.row_threads / in_warp;
  if (warps == 1) return;
  const Storage partials{
      .pointer = out_.new_name("partials"), .dtype = code_.nest.code[reduction].dtype, .shared = true};
  out_.place_in_shared(partials, meetings_++ % 2 * scratch_bytes());
  const int pitch = t_.threads / in_warp;
  const std::string first = out_.let(
      "int", fmt::format("{} * {} + {}", field("thread", side * t_.row_threads, t_.rows_at_once() / side),
                         warps * side, field("thread", 1, side)));
  for (int i = 0; i < std::ssize(totals); ++i) {
    out_.store(partials,
               fmt::format("{} + {} * {} + {}", first, field(share_, in_warp, warps), side, i * pitch),
               {totals[i]}, field(share_, 1, in_warp) + " == 0");
  }
  out_.barrier();
  const int readers = warps * std::ssize(totals) <= 8 ? 1 : std::min(in_warp, warps);
  const auto partial = [&](int i, const std::string& turn) {
    return out_.element(partials, fmt::format("{} + ({} * {} + {}) * {} + {}", first, turn, readers,
                                              field(share_, 1, readers), side, i * pitch));
  };
  for (int i = 0; i < std::ssize(totals); ++i) out_.line("{} = {};", totals[i], partial(i, "0"));
  const std::string turn = out_.open_loop(std::to_string(warps / readers - 1), 8);
  for (int i = 0; i < std::ssize(totals); ++i) {
    out_.combine(code_.nest.reduction_at(reduction).combine, partials.dtype, totals[i],
                 out_.let(value_type(partials.dtype), partial(i, fmt::format("({} + 1)", turn))));
  }
  out_.close();
  shuffle(reduction, totals, readers);
}

void SweepWriter::store(Expressions& values, const SweepCode::Result& result) {
  const int lanes = result.is_row && frame_.inner == 1 ? 1 : t_.lanes;
  const auto width = static_cast<int>(
      std::clamp<int64_t>(result.storage.alignment / itemsize(result.storage.dtype), 1, lanes));
  const std::string stride = frame_.inner == 1 ? std::to_string(lanes) : out_.size(frame_.inner);
  for (int row = 0; row < t_.row_steps; ++row) {
    for (int step = 0; step < (result.is_row ? 1 : t_.column_steps); ++step) {
      const std::string address =
          result.is_row ? fmt::format("{} * {}", rows_.indices[row], lanes)
                        : fmt::format("{} + {} * {}", starts_[row], columns_.indices[step], stride);
      const std::string condition =
          all_of({rows_.valid[row], result.is_row ? share_ + " == 0" : columns_.valid[step]});
      for (int lane = 0; lane < lanes; lane += width) {
        std::vector<std::string> pack(width);
        for (int i = 0; i < width; ++i) pack[i] = values.at(result.value, {row, step, lane + i});
        out_.store(result.storage, fmt::format("{} + {}", address, lane), pack, condition);
      }
    }
  }
}

void SweepWriter::write_elements(Expressions& values, const SweepCode::Pass& pass) {
  values.write(code_.roots(pass));
  for (const ExprId reduction : pass.reductions) accumulate(values, reduction);
  for (const SweepCode::Result& result : pass.results) {
    if (!result.is_row) store(values, result);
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
  for (const SweepCode::Result& result : pass.results) {
    if (!result.is_row) continue;
    values.write({result.value});
    store(values, result);
  }
  for (const ExprId reduction : pass.reductions) {
    std::vector<std::string> totals;
    for (const Point& point : values.points(reduction)) totals.push_back(values.at(reduction, point));
    meet(reduction, totals);
  }
}

void SweepWriter::write() {
  Expressions values(out_, code_.nest, code_.inputs,
                     {Tiled{code_.row, code_.row < 0 ? 1 : t_.row_steps, false},
                      Tiled{code_.column, t_.column_steps, false}, Tiled{code_.lane, t_.lanes}});
  bind_rows(values);
  if (t_.turns == 1) {
    // No compiler moves a load ahead of a shuffle or a store.
    bind_columns(values, "0");
    values.write(code_.streams);
    if (std::ssize(code_.other_reads) * t_.column_steps * t_.lanes <= 32) values.write(code_.other_reads);
  }
  for (const SweepCode::Pass& pass : code_.passes) write_pass(values, pass);
}

}  // namespace weft::gpu
