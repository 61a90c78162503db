// What the programs of one compiled function have in common.
//
// The first few are compiled for their exact sizes. After them the sizes are taken to vary: each is still
// traced and planned by itself, which is always right, but its GPU kernels take their sizes as arguments, and
// so are mostly loaded already. The plan is the same either way, and so is the order of every sum.
#pragma once

#include <atomic>
#include <unordered_set>

#include "compiler/program/program.hpp"
#include "tensor/working_memory.hpp"

namespace weft::detail {

class Family {
 public:
  /// Takes note of a new program, whose arguments' shapes have that hash. Gives whether its sizes are taken
  /// to vary.
  bool admit(uint64_t shapes);
  /// For compiler::Options. A fusion that an exact program had, as an optimiser's update, keeps that kernel.
  bool varies(const compiler::Fusion& fusion, bool in_varying_program);

  const std::shared_ptr<WorkingMemory> memory = std::make_shared<WorkingMemory>();
  std::atomic<int64_t> runs = 0;  // of all the programs

 private:
  std::mutex mutex_;
  int64_t programs_ = 0;
  std::unordered_set<uint64_t> shapes_, exact_fusions_;
};

}  // namespace weft::detail
