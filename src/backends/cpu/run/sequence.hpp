#pragma once

#include <functional>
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
  using Order = std::vector<const Routine*>;
  /// Gives one routine for the loop, or null.
  using WholeLoop = std::function<RoutinePtr(const compiler::Repeat&)>;

  Table table_for(std::span<std::byte* const> slots) const;
  /// The routines that it makes, for loops or by joining neighbours, go to `owned`.
  Order order_of(const compiler::Statements& body, Routines& owned, const WholeLoop& whole = {}) const;

  int slots_;
  int first_spare_entry_, first_scalar_entry_;  // of the table
  Resources resources_;
  compiler::Statements body_;
  std::vector<Routines> of_fusions_;
  std::vector<int64_t> launch_counts_;  // a fusion that has several finds its operands in the spare entries
  Routines of_order_;
  Order order_;
};

}  // namespace weft::cpu
