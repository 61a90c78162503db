#include "compiler/program/arena.hpp"

#include <algorithm>
#include <numeric>

#include "core/type.hpp"

namespace weft::compiler {

int64_t Arena::padded(int64_t bytes) const { return round_up(std::max<int64_t>(bytes, 1), alignment_); }

int64_t Arena::first_start(int64_t from, int64_t length) const {
  return from % block_ + length > block_ ? round_up(from, block_) : from;
}

int64_t Arena::allocate(int64_t bytes) {
  if (replayed_) return arrays_.at((*replayed_)++).offset;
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
  live_[offset] = arrays_.size();
  arrays_.push_back({offset, length});
  return offset;
}

void Arena::free(int64_t offset, int64_t bytes) {
  if (replayed_) return;
  arrays_[live_.extract(offset).mapped()].end = arrays_.size();
  auto gap = gaps_.emplace(offset, padded(bytes)).first;
  if (gap != gaps_.begin() && std::prev(gap)->first + std::prev(gap)->second == offset) --gap;
  for (auto next = std::next(gap); next != gaps_.end() && gap->first + gap->second == next->first;) {
    gap->second += next->second;
    next = gaps_.erase(next);
  }
}

std::optional<Arena> Arena::repacked() const {
  // A small arena gains more from reusing the place that was freed last, which is still in the cache.
  constexpr int64_t least_saved = 1 << 20;
  constexpr size_t most_arrays = 1 << 13;  // since the time is quadratic
  if (size_ < 16 * least_saved || arrays_.size() > most_arrays) return std::nullopt;
  Arena packed(alignment_, block_);
  packed.replayed_ = 0;
  std::vector<Array>& arrays = packed.arrays_ = arrays_;
  std::vector<size_t> order(arrays.size()), placed;  // the second by their offsets
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](size_t i) { return arrays[i].length; });
  for (const size_t i : order) {
    Array& array = arrays[i];
    array.offset = 0;
    for (const size_t other : placed) {
      if (other >= array.end || i >= arrays[other].end) continue;
      if (array.offset + array.length <= arrays[other].offset) break;
      array.offset =
          std::max(array.offset, first_start(arrays[other].offset + arrays[other].length, array.length));
    }
    placed.insert(
        std::ranges::upper_bound(placed, array.offset, {}, [&](size_t k) { return arrays[k].offset; }), i);
    packed.size_ = std::max(packed.size_, array.offset + array.length);
  }
  return size_ - packed.size_ >= std::max(least_saved, size_ / 200) ? std::optional(std::move(packed))
                                                                    : std::nullopt;
}

}  // namespace weft::compiler
