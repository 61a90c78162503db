#include "backends/gpu/sweep_tiling.hpp"

#include <algorithm>
#include <bit>

namespace weft::gpu {
namespace {

// The limits come from timing softmax and layer norm, forwards and backwards, on a Hopper card.
constexpr int largest_block = 1024, smallest_block = 64;
// Threads that hold a row have this many registers for it, in a block of half the largest size.
constexpr int most_words = 80;
// How many elements a thread takes: where its row stays within a warp, and where it does not.
constexpr int few_elements = 8, many_elements = 16;
constexpr int64_t cached_bytes = 24 << 20;
// Unrolled code beyond this takes long to compile, and no longer waits for memory.
constexpr double most_instructions = 16384;

int power_at_least(int64_t value, int limit) {
  return static_cast<int>(std::bit_ceil(static_cast<uint64_t>(std::clamp<int64_t>(value, 1, limit))));
}

class SweepTiler {
 public:
  SweepTiler(const SweepCode& code, bool may_size_blocks, int processors)
      : code_(code),
        rows_(code.extent(code.row)),
        columns_(code.extent(code.column)),
        lanes_(static_cast<int>(code.extent(code.lane))),
        may_size_blocks_(may_size_blocks),
        processors_(processors) {}

  SweepTiling along_memory() const {
    // The cache delivers one array faster than blocks with little to do can start.
    const bool is_cached =
        code_.held_words == 1 && rows_ * columns_ * lanes_ * code_.item_bytes <= cached_bytes;
    const int64_t wanted =
        std::min<int64_t>(spare_steps(), steps_for(is_cached ? many_elements : few_elements));
    // With several arrays, a thread has enough loads under way sooner.
    const int64_t steps =
        std::min<int64_t>(wanted, steps_for(code_.held_words > 1 ? few_elements / 2 : few_elements));
    SweepTiling t = with_threads(1, power_at_least(ceil_div(columns_, steps), warp_threads));
    if (t.row_threads <= warp_threads && code_.tallied_rows == 0)
      t.row_steps = static_cast<int>(std::max<int64_t>(wanted / t.column_steps, 1));
    return finished(t.turns == 1 ? t : looping(1));
  }

  // Longer runs of neighbouring rows suit the memory, and shorter ones give more blocks with less to hold.
  SweepTiling across_memory(int64_t inner) const {
    const int most = power_at_least(inner / lanes_, warp_threads);
    const auto with_run = [&](int bytes) { return std::clamp(bytes / (lanes_ * code_.item_bytes), 1, most); };
    for (int side = columns_ <= many_elements ? most : with_run(128); side >= with_run(32); side /= 2) {
      const int64_t wanted = std::min<int64_t>(spare_steps(), many_elements);
      const int threads = side < warp_threads ? warp_threads / side : 1;
      const SweepTiling t = with_threads(side, power_at_least(ceil_div(columns_, wanted), threads));
      const bool fills = 10 * ceil_div(rows_, side) >= int64_t{9} * processors_;
      if (t.turns == 1 && (fills || side == with_run(32))) return finished(t);
    }
    int side = with_run(128);
    while (side > with_run(32) && 5 * ceil_div(rows_, side) < int64_t{2} * processors_) side /= 2;
    return finished(looping(side));
  }

 private:
  // How many steps each thread can take while there are still enough threads to fill the card.
  int64_t spare_steps() const {
    return std::max<int64_t>(rows_ * columns_ / (int64_t{512} * processors_), 1);
  }
  int steps_for(int elements) const { return std::max(elements / lanes_, 1); }
  int most_threads() const { return may_size_blocks_ ? largest_block : block_threads; }

  // At least so many threads for a row. It has one turn if they can hold the row.
  SweepTiling with_threads(int side, int threads) const {
    const int most = may_size_blocks_ && code_.tallied_rows == 0 ? largest_block / 2 : block_threads;
    const auto steps = [&] { return ceil_div(columns_, threads); };
    const int enough = steps_for(code_.tallied_rows > 0 ? many_elements * 3 / 4 : many_elements);
    while (steps() > enough && threads * side < most) threads *= 2;
    const int64_t elements = steps() * lanes_;
    const bool is_held = steps() == 1 || code_.tallied_rows > 0 ||
                         (elements * code_.held_words <= most_words &&
                          static_cast<double>(elements) * code_.instructions <= most_instructions);
    return {.side_by_side = side,
            .row_threads = threads,
            .column_steps = is_held ? static_cast<int>(steps()) : 1,
            .turns = is_held ? 1 : steps()};
  }

  SweepTiling looping(int side) const {
    const int threads = power_at_least(columns_ / 2, most_threads() / side);
    const auto affordable = static_cast<int>(most_instructions / 4 / (lanes_ * code_.instructions + 1));
    const int64_t steps =
        std::clamp(std::min(128 / (lanes_ * std::max(code_.streamed_bytes, 4)), affordable), 1, 16);
    return {.side_by_side = side,
            .row_threads = threads,
            .column_steps = static_cast<int>(std::min(steps, ceil_div(columns_, threads)))};
  }

  SweepTiling finished(SweepTiling t) const {
    const int together = t.row_threads * t.side_by_side;
    t.lanes = lanes_;
    t.threads = std::max(block_threads, together);
    while (may_size_blocks_ && code_.tallied_rows == 0 && t.threads > std::max(smallest_block, together) &&
           2 * rows_ <= int64_t{processors_} * t.rows_at_once())
      t.threads /= 2;
    t.turns = ceil_div(columns_, int64_t{t.row_threads} * t.column_steps);
    const bool is_light = t.column_steps * lanes_ * code_.held_words <= most_words / 2;
    t.blocks_at_once = t.threads <= block_threads || (t.threads < largest_block && is_light) ? 2 : 1;
    return t;
  }

  const SweepCode& code_;
  int64_t rows_, columns_;
  int lanes_;
  bool may_size_blocks_;
  int processors_;
};

}  // namespace

SweepTiling choose_sweep_tiling(const SweepCode& code, const compiler::RowFrame& frame, bool may_size_blocks,
                                int processors) {
  const SweepTiler tiler(code, may_size_blocks, processors);
  return frame.inner == 1 ? tiler.along_memory() : tiler.across_memory(frame.inner);
}

}  // namespace weft::gpu
