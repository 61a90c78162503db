// A Graph compiled for one device, with the memory that running it needs.
#pragma once

#include <memory>

#include "compiler/analysis/origins.hpp"
#include "runtime/backend.hpp"
#include "tensor/working_memory.hpp"
#include "weft/device.hpp"

namespace weft::detail {

class Runner {
 public:
  /// Without `memory`, it borrows an arena from the pool for each run.
  Runner(ir::Graph graph, Device device, const compiler::Options& options,
         std::shared_ptr<WorkingMemory> memory = nullptr);

  Device device() const { return device_; }
  Pool& pool() const { return backend_.pool(); }
  /// The inputs, the outputs and the arena.
  size_t slot_count() const { return slot_count_; }

  /// The caller fills every slot but the last.
  void run(std::span<std::byte*> slots, int64_t repeats = 1);

  std::string source() const { return executable_->source(); }
  /// The kernels that were chosen among several, and their times.
  const std::string& choices() const { return choices_; }

 private:
  void run_with_further_blocks(std::span<std::byte*> slots, int64_t repeats);
  void run_observed(std::span<std::byte*> slots, int64_t repeats);

  Device device_;
  runtime::Backend& backend_;
  std::unique_ptr<runtime::Executable> executable_;
  std::string choices_;
  std::vector<compiler::LaunchCost> costs_;
  compiler::Statements body_;
  bool eager_;
  size_t slot_count_ = 0;
  std::vector<int64_t> block_bytes_;  // of the arena, which has several if it exceeds the device's largest
  std::shared_ptr<WorkingMemory> memory_;
};

}  // namespace weft::detail
