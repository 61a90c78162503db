// Writes a sweep: a group of threads takes a row through all the stages, in registers if it fits there.
#pragma once

#include "backends/gpu/expressions.hpp"
#include "backends/gpu/sweep_tiling.hpp"

namespace weft::gpu {

class SweepWriter {
 public:
  /// The task may count on `processors` multiprocessors.
  SweepWriter(Writer& out, const compiler::Kernel& kernel, const compiler::Task& task, int processors);

  const SweepTiling& tiling() const { return t_; }
  int64_t blocks() const;
  int64_t shared_bytes() const { return 2 * scratch_bytes(); }

  /// Expects `block`, the block's number within the task.
  void write();

 private:
  // A thread's steps along a loop. Those past the end are clamped, so that reading is always safe.
  struct Steps {
    std::vector<std::string> indices, valid;
  };

  int warp() const { return out_.dialect().shuffle_lanes(); }
  int64_t scratch_bytes() const;

  Steps steps_from(const std::string& first, int count, int stride, int64_t end, int safe);
  void bind_rows(Expressions& values);
  void bind_columns(Expressions& values, const std::string& turn);
  void write_pass(Expressions& values, const SweepCode::Pass& pass);
  void write_elements(Expressions& values, const SweepCode::Pass& pass);
  void accumulate(Expressions& values, ir::ExprId reduction);
  void shuffle(ir::ExprId reduction, const std::vector<std::string>& totals, int count);
  void meet(ir::ExprId reduction, const std::vector<std::string>& totals);
  void store(Expressions& values, const SweepCode::Result& result);

  Writer& out_;
  compiler::RowFrame frame_;
  SweepCode code_;
  SweepTiling t_;
  std::string share_;  // of the row's columns
  Steps rows_, columns_;
  std::vector<std::string> starts_;  // the address of each row's first element
  int meetings_ = 0;
};

}  // namespace weft::gpu
