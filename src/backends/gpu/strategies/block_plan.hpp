// Plans a task whose stages a block runs one after another: what it keeps in shared memory, and each one's
// tiling.
#pragma once

#include <map>

#include "backends/gpu/strategies/strategy.hpp"
#include "backends/gpu/strategies/tiled.hpp"

namespace weft::gpu {

class BlockPlan {
 public:
  BlockPlan(const Kernel& kernel, const compiler::Task& task, const Share& share);

  /// An operand's place in shared memory.
  struct Held {
    bool by_row = false;  // only the block's rows
    bool loaded = false;  // copied in first, rather than filled by a stage
    int64_t offset = 0, bytes = 0;
  };

  bool is_persistent() const { return task_.as<compiler::Task::Persistent>() != nullptr; }
  /// Whether that stage finds the input in shared memory.
  bool reads_held(size_t stage, int input) const;

  int64_t rows = 0, rows_per_block = 0;  // of a row chain
  int64_t blocks = 1;
  std::map<int, Held> held;
  int64_t held_bytes = 0;
  std::vector<StagePlan> stages;

 private:
  void choose_held();
  void choose_loaded();
  void plan_rows();
  double plan_stages();
  int64_t bytes_of(int operand) const;
  int64_t held_row_bytes() const;

  const std::vector<compiler::Operand>& operands_;
  const compiler::Task& task_;
  Share share_;
};

}  // namespace weft::gpu
