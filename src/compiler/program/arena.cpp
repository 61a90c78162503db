#include "compiler/program/arena.hpp"

#include <algorithm>

#include "core/type.hpp"

namespace weft::compiler {

int64_t Arena::padded(int64_t bytes) const { return round_up(std::max<int64_t>(bytes, 1), alignment_); }

int64_t Arena::first_start(int64_t from, int64_t length) const {
  return from % block_ + length > block_ ? round_up(from, block_) : from;
}

int64_t Arena::allocate(int64_t bytes) {
  const int64_t length = padded(bytes);
  auto best = gaps_.end();
  for (auto gap = gaps_.begin(); gap != gaps_.end(); ++gap) {
    const bool fits = first_start(gap->first, length) + length <= gap->first + gap->second;
    if (fits && (best == gaps_.end() || gap->second < best->second)) best = gap;
  }
  // With no gap wide enough, the arena grows from the start of one at its end.
  if (best == gaps_.end() && !gaps_.empty() && gaps_.rbegin()->first + gaps_.rbegin()->second == size_)
    --best;
  const auto [from, room] =
      best != gaps_.end() ? std::pair(best->first, best->second) : std::pair(size_, int64_t{0});
  const int64_t offset = first_start(from, length), end = offset + length;
  gaps_.erase(from);
  if (offset > from) gaps_[from] = offset - from;
  if (from + room > end) gaps_[end] = from + room - end;
  size_ = std::max(size_, end);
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
