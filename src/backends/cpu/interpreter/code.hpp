// The interpreter's code for one program, and the memory that a thread needs to run it.
#pragma once

#include <deque>
#include <vector>

#include "backends/cpu/simd/kernels.hpp"
#include "backends/cpu/target.hpp"
#include "weft/math_mode.hpp"

namespace weft::cpu {

/// Into how many parts it pays to split work of about this many cycles.
int parts_for(double cycles, int most, const Costs& costs);

/// What the steps of all a program's launches share.
struct Resources {
  Resources(int slots, int locals, int threads)
      : slots(slots), locals(locals), entries(first_local_entry() + locals), threads(threads) {}

  SimdTarget simd = simd_target();
  Target target = host_target();
  MathMode mode = MathMode::standard;
  int slots;
  int locals;                 // entries after the slots, which each thread fills for itself
  int entries;                // of the table
  int64_t scratch_bytes = 0;  // for temporaries
  int64_t tile_bytes = 0;     // for tiled kernels
  int64_t local_bytes = 0;
  int threads;         // the most that a routine may use
  double cycles = 0;   // estimated, of all the routines on one thread
  int most_parts = 1;  // that any routine wanted
  std::vector<int64_t> constants;
  std::deque<LoopControl> loops;

  int first_local_entry() const { return first_slot_entry + slots; }
  /// `parts_for`, which also counts the routine.
  int plan_parts(double routine_cycles, int most);
  int plan_parts(double routine_cycles) { return plan_parts(routine_cycles, threads); }

  /// The calling thread's table, with everything but the slots filled in. It is good until the next call.
  Table table() const;
  /// The same, with the slots of another thread's table.
  Table table_like(const intptr_t* other) const;
  /// Where the table's tile starts.
  static std::byte* tile_memory();
};

/// Memory for a kernel that does without the interpreter: for this thread's own use, or to share with the
/// threads that it gives parts to. It is good until this thread next asks for that kind.
enum class Scratch : uint8_t { own, shared };
std::byte* scratch_memory(Scratch kind, int64_t bytes);

/// Ends with a `stop`.
using Code = std::vector<Step>;

/// Restricts a loop that was lowered as ranged.
inline void set_range(Table table, int loop, int64_t first, int64_t last) {
  table[first_range_entry + 2 * loop] = first;
  table[first_range_entry + 2 * loop + 1] = last;
}

}  // namespace weft::cpu
