#include "runtime/arena_blocks.hpp"

#include <algorithm>

#include "core/bytes.hpp"
#include "core/check.hpp"

namespace weft::runtime {

std::vector<int64_t> split_arena(compiler::Program& program, int64_t largest_block) {
  if (program.arena_bytes <= largest_block) return {program.arena_bytes};
  const int first = program.arena_slot();
  for_each_launch(program.body, [&](compiler::Launch& launch, int64_t) {
    for (compiler::Place& place : launch.places) {
      if (place.slot != first) continue;
      place.slot += static_cast<int>(place.offset / largest_block);
      place.offset %= largest_block;
    }
  });
  std::vector<int64_t> sizes(ceil_div(program.arena_bytes, largest_block));
  for (const compiler::Launch& launch : unrolled(program.body)) {
    for (size_t i = 0; i < launch.places.size(); ++i) {
      const compiler::Place& place = launch.places[i];
      if (place.slot < first) continue;
      const compiler::Operand& operand = program.fusions[launch.fusion].operands[i];
      const int64_t item = itemsize(operand.dtype), moved = (launch.repeats - 1) * operand.stride * item;
      const int64_t start = place.offset + std::min<int64_t>(moved, 0),
                    end = place.offset + std::max<int64_t>(moved, 0) + operand.size * item;
      if (start < 0 || end > largest_block) {
        fail<MemoryError>(
            "an intermediate array of at least {} is more than the {} that this device allows in one "
            "allocation. Use a smaller batch.",
            bytes_text(end - std::min<int64_t>(start, 0)), bytes_text(largest_block));
      }
      sizes[place.slot - first] = std::max(sizes[place.slot - first], end);
    }
  }
  return sizes;
}

}  // namespace weft::runtime
