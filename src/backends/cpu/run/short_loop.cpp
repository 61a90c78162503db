#include "backends/cpu/run/short_loop.hpp"

#include <algorithm>

#include "backends/cpu/run/phase.hpp"

namespace weft::cpu {
namespace {

bool is_brief(const compiler::Stage& stage) {
  constexpr double most_work = 2048;
  const ir::Operation& operation = *stage.operation;
  const bool updates_rows = operation.call_to<ir::calls::UpdateRows>() != nullptr;
  return (updates_rows ? static_cast<double>(operation.inputs.back().size()) : work(operation)) <= most_work;
}

struct ShortLoop final : Routine {
  /// The entry is the slot's, plus each scalar times its stride.
  struct Address {
    int entry, slot;
    std::vector<std::pair<int, int64_t>> outer;  // by the scalars' entries
    int64_t stride = 0;                          // for a step of this loop
  };

  void run(Table table) const override {
    for (const Address& address : addresses) {
      table[address.entry] = table[first_slot_entry + address.slot];
      for (const auto& [scalar, stride] : address.outer) table[address.entry] += table[scalar] * stride;
    }
    for (int64_t step = 0; step < count; ++step) {
      for (const RoutinePtr& routine : body) routine->run(table);
      for (const Address& address : addresses) table[address.entry] += address.stride;
    }
  }
  std::string describe() const override { return ""; }

  int64_t count = 0;
  std::vector<Address> addresses;
  Routines body;
};

}  // namespace

RoutinePtr short_loop(const compiler::Repeat& repeat, const std::vector<compiler::Fusion>& fusions,
                      int first_spare, int first_scalar, Resources& resources) {
  constexpr int64_t fewest_steps = 8;
  if (repeat.count < fewest_steps) return nullptr;
  auto loop = std::make_unique<ShortLoop>();
  loop->count = repeat.count;
  const auto operand_at = [&](const compiler::Place& place) {
    if (place.slot < 0) return Operand();
    if (place.terms.empty()) return Operand(first_slot_entry + place.slot, place.offset);
    ShortLoop::Address own{first_spare + static_cast<int>(loop->addresses.size()), place.slot};
    for (const auto& [scalar, stride] : place.terms) {
      if (scalar == repeat.scalar) own.stride += stride;
      if (scalar != repeat.scalar) own.outer.emplace_back(first_scalar + scalar, stride);
    }
    const auto known = std::ranges::find_if(loop->addresses, [&](const ShortLoop::Address& other) {
      return other.slot == own.slot && other.stride == own.stride && other.outer == own.outer;
    });
    return Operand((known != loop->addresses.end() ? *known : loop->addresses.emplace_back(own)).entry,
                   place.offset);
  };
  std::vector<std::pair<const compiler::Fusion*, std::vector<Operand>>> launches;
  for (const compiler::Statement& statement : repeat.body) {
    const auto* launch = std::get_if<compiler::Launch>(&statement.kind);
    if (launch == nullptr) return nullptr;
    const compiler::Fusion& fusion = fusions[launch->fusion];
    for (const compiler::Task& task : fusion.tasks) {
      if (!std::ranges::all_of(task.stages, is_brief)) return nullptr;
    }
    std::vector<Operand>& operands = launches.emplace_back(&fusion, std::vector<Operand>()).second;
    for (const compiler::Place& place : launch->places) operands.push_back(operand_at(place));
  }
  if (std::ssize(loop->addresses) > first_scalar - first_spare) return nullptr;
  for (auto& [fusion, operands] : launches) add_phase(loop->body, *fusion, std::move(operands), resources);
  return loop;
}

}  // namespace weft::cpu
