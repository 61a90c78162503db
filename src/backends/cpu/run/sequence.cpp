#include "backends/cpu/run/sequence.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "backends/cpu/run/phase.hpp"
#include "core/log.hpp"

namespace weft::cpu {
namespace {

// One of many launches of a kernel, as in a loop. They share routines, which find the operands in spare
// slots.
class SharedLaunch final : public Routine {
 public:
  SharedLaunch(const Routines& routines, std::vector<Operand> operands, int first_entry, bool is_first)
      : routines_(routines), operands_(std::move(operands)), first_entry_(first_entry), is_first_(is_first) {}

  void run(Table table) const override {
    for (size_t i = 0; i < operands_.size(); ++i) table[first_entry_ + i] = operands_[i].value(table);
    for (const RoutinePtr& routine : routines_) routine->run(table);
  }
  std::string describe() const override {
    std::string text;
    if (!is_first_) return text;
    for (const RoutinePtr& routine : routines_) text += (text.empty() ? "" : "\n") + routine->describe();
    return text;
  }

 private:
  const Routines& routines_;
  std::vector<Operand> operands_;
  int first_entry_;
  bool is_first_;
};

int spare_slots(const compiler::Program& program) {
  size_t most = 0;
  for (const compiler::Fusion& fusion : program.fusions) most = std::max(most, fusion.operands.size());
  return static_cast<int>(most);
}

}  // namespace

Sequence::Sequence(const compiler::Program& program, int threads)
    : slots_(program.arena_slot() + 1),
      resources_(slots_ + spare_slots(program), spare_slots(program), threads),
      shared_(program.fusions.size()) {
  resources_.mode = program.numerics.mode;
  std::vector<int64_t> launches(program.fusions.size(), 0);
  for (const compiler::Launch& launch : program.launches) ++launches[launch.fusion];
  for (const compiler::Launch& launch : program.launches) {
    const compiler::Fusion& fusion = program.fusions[launch.fusion];
    std::vector<Operand> operands;
    for (const auto& [slot, offset] : launch.places)
      operands.push_back(slot < 0 ? Operand() : Operand(first_slot_entry + slot, offset));
    if (launches[launch.fusion] == 1) {
      add_phase(routines_, fusion, std::move(operands), resources_);
    } else {
      add_shared(fusion, shared_[launch.fusion], std::move(operands));
    }
    launch_ends_.push_back(routines_.size());
  }
}

void Sequence::add_shared(const compiler::Fusion& fusion, Routines& shared, std::vector<Operand> operands) {
  const int first_entry = first_slot_entry + slots_;
  const bool is_first = shared.empty();
  if (is_first) {
    std::vector<Operand> spare;
    for (int i = 0; i < std::ssize(operands); ++i) spare.emplace_back(first_entry + i, 0);
    add_phase(shared, fusion, std::move(spare), resources_);
  }
  routines_.push_back(std::make_unique<SharedLaunch>(shared, std::move(operands), first_entry, is_first));
}

Table Sequence::table_for(std::span<std::byte* const> slots) const {
  Table table = resources_.table();
  for (size_t i = 0; i < std::min<size_t>(slots.size(), slots_); ++i) {
    table[first_slot_entry + i] = reinterpret_cast<intptr_t>(slots[i]);
  }
  return table;
}

std::vector<double> Sequence::run_timed(std::span<std::byte* const> slots) const {
  Table table = table_for(slots);
  std::vector<double> seconds;
  size_t next = 0;
  for (const size_t end : launch_ends_) {
    const auto start = std::chrono::steady_clock::now();
    while (next < end) routines_[next++]->run(table);
    seconds.push_back(seconds_since(start));
  }
  return seconds;
}

void Sequence::run(std::span<std::byte* const> slots, int64_t repeats) const {
  Table table = table_for(slots);
  for (; repeats > 0; --repeats) {
    for (const RoutinePtr& routine : routines_) routine->run(table);
  }
}

std::string Sequence::describe() const {
  std::string text = fmt::format("{} kernels", resources_.simd.name);
  for (const RoutinePtr& routine : routines_) {
    if (const std::string own = routine->describe(); !own.empty()) text += indented(own);
  }
  return text + "\n";
}

}  // namespace weft::cpu
