#include "backends/cpu/run/sequence.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "backends/cpu/run/phase.hpp"
#include "backends/cpu/run/short_loop.hpp"
#include "core/log.hpp"
#include "core/overloaded.hpp"

namespace weft::cpu {
namespace {

// Puts the operands of one of a fusion's launches where the fusion's routines look for them.
class PassOperands final : public Routine {
 public:
  PassOperands(std::vector<compiler::Place> places, int first_entry, int first_scalar)
      : places_(std::move(places)), first_entry_(first_entry), first_scalar_(first_scalar) {}

  void run(Table table) const override {
    for (size_t i = 0; i < places_.size(); ++i) {
      const auto& [slot, offset, terms] = places_[i];
      if (slot < 0) continue;
      intptr_t address = table[first_slot_entry + slot] + offset;
      for (const auto& [scalar, stride] : terms) address += table[first_scalar_ + scalar] * stride;
      table[first_entry_ + i] = address;
    }
  }
  std::string describe() const override { return ""; }

 private:
  std::vector<compiler::Place> places_;
  int first_entry_, first_scalar_;
};

class RepeatRoutines final : public Routine {
 public:
  RepeatRoutines(std::vector<const Routine*> body, int64_t count, int entry)
      : body_(std::move(body)), count_(count), entry_(entry) {}

  void run(Table table) const override {
    for (int64_t step = 0; step < count_; ++step) {
      table[entry_] = step;
      for (const Routine* routine : body_) routine->run(table);
    }
  }
  std::string describe() const override { return ""; }

 private:
  std::vector<const Routine*> body_;
  int64_t count_;
  int entry_;
};

int spare_slots(const compiler::Program& program) {
  size_t most = 0;
  for (const compiler::Fusion& fusion : program.fusions) most = std::max(most, fusion.operands.size());
  return static_cast<int>(most);
}

}  // namespace

Sequence::Sequence(const compiler::Program& program, int threads)
    : slots_(program.arena_slot() + 1),
      first_spare_entry_(first_slot_entry + slots_),
      first_scalar_entry_(first_spare_entry_ + spare_slots(program)),
      resources_(slots_ + spare_slots(program) + program.scalars, spare_slots(program), threads),
      body_(program.body),
      of_fusions_(program.fusions.size()),
      launch_counts_(program.fusions.size()) {
  resources_.mode = program.numerics.mode;
  for_each_launch(
      body_, [&](const compiler::Launch& launch, int64_t times) { launch_counts_[launch.fusion] += times; });
  for_each_launch(body_, [&](const compiler::Launch& launch, int64_t) {
    if (!of_fusions_[launch.fusion].empty()) return;
    std::vector<Operand> operands;
    for (const compiler::Place& place : launch.places) {
      const Operand spare(first_spare_entry_ + static_cast<int>(operands.size()), 0);
      const Operand own = place.slot < 0 ? Operand() : Operand(first_slot_entry + place.slot, place.offset);
      operands.push_back(launch_counts_[launch.fusion] > 1 ? spare : own);
    }
    add_phase(of_fusions_[launch.fusion], program.fusions[launch.fusion], std::move(operands), resources_);
  });
  order_ = order_of(body_, of_order_, [&](const compiler::Repeat& repeat) {
    return short_loop(repeat, program.fusions, first_spare_entry_, first_scalar_entry_, resources_);
  });
}

Sequence::Order Sequence::order_of(const compiler::Statements& body, Routines& owned,
                                   const WholeLoop& whole) const {
  Order order;
  const auto add = [&](RoutinePtr routine) { order.push_back(owned.emplace_back(std::move(routine)).get()); };
  const auto join = [&](const Routine& next) {
    RoutinePtr both = order.empty() ? nullptr : order.back()->joined(next);
    if (!both) return order.push_back(&next);
    if (!owned.empty() && owned.back().get() == order.back()) owned.pop_back();
    order.pop_back();
    add(std::move(both));
  };
  for (const compiler::Statement& statement : body) {
    std::visit(
        Overloaded{[&](const compiler::Launch& launch) {
                     if (launch_counts_[launch.fusion] > 1)
                       add(std::make_unique<PassOperands>(launch.places, first_spare_entry_,
                                                          first_scalar_entry_));
                     for (const RoutinePtr& routine : of_fusions_[launch.fusion]) join(*routine);
                   },
                   [&](const compiler::Repeat& repeat) {
                     if (RoutinePtr routine = whole(repeat)) return add(std::move(routine));
                     add(std::make_unique<RepeatRoutines>(order_of(repeat.body, owned, whole), repeat.count,
                                                          first_scalar_entry_ + repeat.scalar));
                   }},
        statement.kind);
  }
  return order;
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
  for (const compiler::Launch& launch : unrolled(body_)) {
    Routines owned;
    const Order order = order_of({{launch}}, owned);
    const auto start = std::chrono::steady_clock::now();
    for (const Routine* routine : order) routine->run(table);
    seconds.push_back(seconds_since(start));
  }
  return seconds;
}

void Sequence::run(std::span<std::byte* const> slots, int64_t repeats) const {
  Table table = table_for(slots);
  for (; repeats > 0; --repeats) {
    for (const Routine* routine : order_) routine->run(table);
  }
}

std::string Sequence::describe() const {
  std::string text = fmt::format("{} kernels, about {:.0f} cycles", resources_.simd.name, resources_.cycles);
  for (const Routines& routines : of_fusions_) {
    for (const RoutinePtr& routine : routines) {
      if (const std::string own = routine->describe(); !own.empty()) text += indented(own);
    }
  }
  return text + "\n";
}

}  // namespace weft::cpu
