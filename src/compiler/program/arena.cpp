#include "compiler/program/arena.hpp"

#include <algorithm>

#include "core/type.hpp"

namespace weft::compiler {

int64_t Arena::padded(int64_t bytes) const { return round_up(std::max<int64_t>(bytes, 1), alignment_); }

int64_t Arena::allocate(int64_t bytes) {
  const int64_t length = padded(bytes);
  auto best = gaps_.end();
  for (auto gap = gaps_.begin(); gap != gaps_.end(); ++gap) {
    if (gap->second >= length && (best == gaps_.end() || gap->second < best->second)) best = gap;
  }
  // With no gap wide enough, the arena grows from the start of one at its end.
  if (best == gaps_.end() && !gaps_.empty() && gaps_.rbegin()->first + gaps_.rbegin()->second == size_)
    --best;
  int64_t offset = size_;
  if (best != gaps_.end()) {
    offset = best->first;
    if (best->second > length) gaps_[offset + length] = best->second - length;
    gaps_.erase(best);
  }
  size_ = std::max(size_, offset + length);
  return offset;
}

void Arena::free(int64_t offset, int64_t bytes) {
  auto gap = gaps_.emplace(offset, padded(bytes)).first;
  if (gap != gaps_.begin() && std::prev(gap)->first + std::prev(gap)->second == offset) --gap;
  for (auto next = std::next(gap); next != gaps_.end() && gap->first + gap->second == next->first;) {
    gap->second += next->second;
    next = gaps_.erase(next);
  }
}

}  // namespace weft::compiler
