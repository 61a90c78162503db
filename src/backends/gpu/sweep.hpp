// Writes a sweep: a group of threads takes a row through all the stages, in registers if it fits there.
#pragma once

#include <map>

#include "backends/gpu/expressions.hpp"
#include "backends/gpu/meeting.hpp"
#include "backends/gpu/sweep_tiling.hpp"
#include "backends/gpu/target.hpp"
#include "backends/gpu/team.hpp"

namespace weft::gpu {

class SweepWriter {
 public:
  /// The task may count on `processors` multiprocessors.
  SweepWriter(Writer& out, const compiler::Fusion& kernel, const compiler::Task& task, const Target& target,
              int processors);

  const SweepTiling& tiling() const { return t_; }
  int64_t blocks() const { return ceil_div(code_.extent(code_.row), block_rows()) * t_.team; }

  /// Expects `block`, the block's number within the task.
  void write();
  /// Known once it is written.
  int64_t shared_bytes() const { return meetings_.shared_bytes(); }

 private:
  using Result = SweepCode::Result;
  // A thread's steps along a loop. Those past the end are clamped, so that reading is always safe.
  struct Steps {
    Texts indices, valid;
  };

  int64_t block_rows() const;
  Steps steps_from(const std::string& first, int count, int stride, const std::string& end, int safe);
  void bind_rows(Expressions& values, const std::string& turn);
  void bind_columns(Expressions& values, const std::string& turn);

  void add_term(ir::Op combine, DType dtype, const std::string& total, std::string term,
                const std::string& condition);
  void accumulate(Expressions& values, ir::ExprId reduction);
  void store(const Storage& storage, const std::string& address, const Texts& values,
             const std::string& condition);
  void write_result(Expressions& values, const Result& result);
  void write_elements(Expressions& values, const SweepCode::Pass& pass);
  void write_pass(Expressions& values, const SweepCode::Pass& pass);
  void write_rows(Expressions& values, const std::string& turn);
  void write_with_tallies(Expressions& values);

  Writer& out_;
  compiler::RowShape frame_;
  SweepCode code_;
  SweepTiling t_;
  TeamMeetings team_meetings_;
  Meetings meetings_;
  std::string share_;  // of the row's columns
  Steps rows_, columns_;
  Texts starts_;                                         // the address of each row's first element
  std::map<const Result*, std::vector<Texts>> tallies_;  // for each step and lane
};

}  // namespace weft::gpu
