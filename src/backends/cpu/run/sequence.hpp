#pragma once

#include <string>
#include <vector>

#include "backends/cpu/run/routine.hpp"
#include "compiler/program/program.hpp"

namespace weft::cpu {

/// The routines that run a program's launches on at most a given number of threads.
class Sequence {
 public:
  Sequence(const compiler::Program& program, int threads);
  Sequence(const Sequence&) = delete;
  Sequence& operator=(const Sequence&) = delete;

  void run(std::span<std::byte* const> slots, int64_t repeats) const;
  std::vector<double> run_timed(std::span<std::byte* const> slots) const;
  std::string describe() const;
  const Resources& resources() const { return resources_; }

 private:
  Table table_for(std::span<std::byte* const> slots) const;
  void add_shared(const compiler::Fusion& fusion, Routines& shared, std::vector<Operand> operands);

  int slots_;
  Resources resources_;
  std::vector<Routines> shared_;  // for each kernel
  Routines routines_;
  std::vector<size_t> launch_ends_;  // in routines_
};

}  // namespace weft::cpu
