#include "backends/cpu/interpreter/code.hpp"

#include <algorithm>

#include "core/type.hpp"

namespace weft::cpu {
namespace {

struct alignas(64) CacheLine {
  std::byte bytes[64];
};

// Grows to suit the largest program that the thread has run.
struct Workspace {
  std::vector<intptr_t> table;
  std::vector<CacheLine> scratch, tile, locals, own, shared;
};

Workspace& workspace() {
  thread_local Workspace own;
  return own;
}

template <class T>
intptr_t room_for(std::vector<T>& memory, int64_t bytes) {
  const auto size = static_cast<size_t>(ceil_div(bytes, sizeof(T)));
  if (memory.size() < size) memory = std::vector<T>(size);
  return reinterpret_cast<intptr_t>(memory.data());
}

}  // namespace

int parts_for(double cycles, int most, const Costs& costs) {
  return static_cast<int>(std::clamp<double>(cycles / costs.least_part, 1, most));
}

int Resources::plan_parts(double routine_cycles, int most) {
  const int parts = parts_for(routine_cycles, most, target.costs);
  cycles += routine_cycles;
  most_parts = std::max(most_parts, parts);
  return parts;
}

Table Resources::table() const {
  Workspace& own = workspace();
  room_for(own.table, entries * int64_t{sizeof(intptr_t)});
  own.table[scratch_entry] = room_for(own.scratch, scratch_bytes);
  own.table[constants_entry] = reinterpret_cast<intptr_t>(constants.data());
  own.table[locals_entry] = room_for(own.locals, local_bytes);
  room_for(own.tile, tile_bytes);
  return own.table.data();
}

Table Resources::table_like(const intptr_t* other) const {
  Table own = table();
  if (own != other) std::copy_n(other + first_slot_entry, slots, own + first_slot_entry);
  return own;
}

std::byte* Resources::tile_memory() { return reinterpret_cast<std::byte*>(workspace().tile.data()); }

std::byte* scratch_memory(Scratch kind, int64_t bytes) {
  std::vector<CacheLine>& memory = kind == Scratch::own ? workspace().own : workspace().shared;
  room_for(memory, bytes);
  return reinterpret_cast<std::byte*>(memory.data());
}

}  // namespace weft::cpu
