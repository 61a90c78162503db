// Plans and writes one task: what it keeps in shared memory, and which of its stages run side by side.
#pragma once

#include <map>

#include "backends/gpu/stage.hpp"
#include "backends/gpu/target.hpp"

namespace weft::gpu {

class TaskWriter {
 public:
  /// The task may count on `processors` multiprocessors.
  TaskWriter(Writer& out, const compiler::Fusion& kernel, const compiler::Task& task, const Target& target,
             int processors);

  int64_t blocks() const { return blocks_; }
  int64_t shared_bytes() const;

  /// Expects `block`, the block's number within the task.
  void write();

 private:
  // An operand's place in shared memory.
  struct Held {
    bool by_row = false;  // only the block's rows
    bool loaded = false;  // copied in first, rather than filled by a stage
    int64_t offset = 0;
  };

  void choose_held();
  void choose_loaded();
  void plan_rows();
  double plan_stages();
  Storage global(int operand) const;
  Storage shared(int operand) const;
  int64_t bytes_of(int operand) const;
  int64_t held_row_bytes() const;
  int64_t lay_out();

  void write_copies(bool inwards);
  void write_stages();

  Writer& out_;
  const compiler::Fusion& kernel_;
  const compiler::Task& task_;
  const Target& target_;
  int processors_;
  int64_t rows_ = task_.as<compiler::Task::RowChain>() ? task_.as<compiler::Task::RowChain>()->rows : 0;
  std::map<int, Held> held_;
  int64_t held_bytes_ = 0;
  int64_t rows_per_block_ = 0;
  int64_t blocks_ = 1;
  std::vector<StagePlan> plans_;
};

}  // namespace weft::gpu
