#include "ir/traffic.hpp"

namespace weft::ir {

ExprId streamed_read(const Operation& operation) {
  // Windows overlap, so an element may be read several times.
  constexpr double most_uses = 10, most_work = 160;
  const Nest* nest = operation.nest();
  if (nest == nullptr || nest->reductions.size() > 1) return no_expr;
  double steps = 1;
  for (const int64_t extent : nest->extents) steps *= static_cast<double>(extent);
  if (work(operation) > most_work * steps) return no_expr;
  const std::vector<LoopSet> free = free_loops(*nest);
  ExprId found = no_expr;
  int64_t most_bytes = 0;
  for (ExprId id = 0; id < std::ssize(free); ++id) {
    if (nest->code[id].op != Op::read) continue;
    const Type& input = operation.inputs[nest->read_at(id).input];
    const Type taken{input.dtype, {std::min(input.size(), points(*nest, free[id]))}};
    if (!is_large(taken) || steps > most_uses * static_cast<double>(taken.size()) ||
        taken.bytes() <= most_bytes)
      continue;
    found = id;
    most_bytes = taken.bytes();
  }
  return found;
}

}  // namespace weft::ir
