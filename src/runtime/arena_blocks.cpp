#include "runtime/arena_blocks.hpp"

#include <algorithm>
#include <map>

#include "core/bytes.hpp"
#include "core/check.hpp"

namespace weft::runtime {
namespace {

using Counts = std::map<int, int64_t>;  // of the steps of each scalar's loop

template <class Visit>
void visit_with_counts(const compiler::Statements& body, Counts& counts, const Visit& visit) {
  for (const compiler::Statement& statement : body) {
    if (const auto* repeat = std::get_if<compiler::Repeat>(&statement.kind)) {
      counts[repeat->scalar] = repeat->count;
      visit_with_counts(repeat->body, counts, visit);
    } else {
      visit(std::get<compiler::Launch>(statement.kind));
    }
  }
}

}  // namespace

std::vector<int64_t> split_arena(compiler::Program& program, int64_t largest_block) {
  if (program.arena_bytes <= largest_block) return {program.arena_bytes};
  const int first = program.arena_slot();
  for_each_place(program.body, [&](compiler::Place& place) {
    if (place.slot != first) return;
    place.slot += static_cast<int>(place.offset / largest_block);
    place.offset %= largest_block;
  });
  std::vector<int64_t> sizes(ceil_div(program.arena_bytes, largest_block));
  Counts counts;
  visit_with_counts(program.body, counts, [&](const compiler::Launch& launch) {
    const compiler::Fusion& fusion = program.fusions[launch.fusion];
    for (size_t i = 0; i < launch.places.size(); ++i) {
      const compiler::Place& place = launch.places[i];
      if (place.slot < first) continue;
      const compiler::Operand& operand = fusion.operands[i];
      const int64_t item = itemsize(operand.dtype);
      int64_t start = place.offset, end = start + operand.size * item;
      const auto move = [&](int64_t bytes) { (bytes < 0 ? start : end) += bytes; };
      move(strides_spanned(fusion, launch) * operand.stride * item);
      for (const auto& [scalar, stride] : place.terms) move((counts[scalar] - 1) * stride);
      if (start < 0 || end > largest_block) {
        fail<MemoryError>(
            "an intermediate array of at least {} is more than the {} that this device allows in one "
            "allocation. Use a smaller batch.",
            bytes_text(end - std::min<int64_t>(start, 0)), bytes_text(largest_block));
      }
      sizes[place.slot - first] = std::max(sizes[place.slot - first], end);
    }
  });
  return sizes;
}

}  // namespace weft::runtime
