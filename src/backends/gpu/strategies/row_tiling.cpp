#include "backends/gpu/strategies/row_tiling.hpp"

#include <algorithm>
#include <bit>
#include <optional>

namespace weft::gpu {
namespace {

// The limits come from timing softmax and layer norm, forwards and backwards, on a Hopper card.
constexpr int largest_block = 1024, smallest_block = 64;
// Threads that hold a row have this many registers for it, in a block of half the largest size.
constexpr int most_words = 80;
// How many elements a thread takes: where its row stays within a warp, and where it does not.
constexpr int few_elements = 8, many_elements = 16;
// Small blocks in a cluster overlap their loads and stores better than one large block. A cluster takes over
// from so many registers' worth of a row, or of a run of rows, and grows until a thread has `cluster_words`.
constexpr int64_t long_row_words = 12288, long_run_words = 24576;
constexpr int cluster_words = 32;
// Unrolled code beyond this takes long to compile, and no longer waits for memory.
constexpr double most_instructions = 16384;

int power_at_least(int64_t value, int limit) {
  return static_cast<int>(std::bit_ceil(static_cast<uint64_t>(std::clamp<int64_t>(value, 1, limit))));
}

class RowTiler {
 public:
  RowTiler(const RowCode& code, const Target& target, bool is_alone, int processors)
      : code_(code),
        rows_(code.extent(code.row)),
        columns_(code.extent(code.column)),
        lanes_(static_cast<int>(code.extent(code.lane))),
        may_size_blocks_(is_alone && target.sizes_blocks),
        processors_(processors),
        largest_cluster_(may_size_blocks_ && code.summed_rows == 0 ? target.largest_cluster : 1),
        cached_bytes_(target.cache_bytes / 2) {}

  RowTiling along_memory() const {
    if (largest_cluster_ > 1 && row_words() > long_row_words) {
      for (const int threads : {block_threads, largest_block / 2}) {
        if (const auto t = held_by_cluster(1, threads)) return *t;
      }
      return finished(looping(1, largest_cluster_));
    }
    // The cache delivers one array faster than blocks with little to do can start.
    const bool is_cached =
        code_.held_words == 1 && rows_ * columns_ * lanes_ * code_.item_bytes <= cached_bytes_;
    const int64_t wanted =
        std::min<int64_t>(spare_steps(), steps_for(is_cached ? many_elements : few_elements));
    // With several arrays, a thread has enough loads under way sooner.
    const int64_t steps =
        std::min<int64_t>(wanted, steps_for(code_.held_words > 1 ? few_elements / 2 : few_elements));
    // Each load of a row's threads should fill the 32 bytes that the cache delivers.
    const int64_t fewest = lanes_ * code_.item_bytes == 16 && columns_ > 1 ? 2 : 1;
    RowTiling t = with_threads(1, power_at_least(std::max(ceil_div(columns_, steps), fewest), warp_threads));
    if (t.row_threads <= warp_threads && code_.summed_rows == 0)
      t.row_steps = static_cast<int>(std::max<int64_t>(wanted / t.column_steps, 1));
    return finished(t.turns == 1 ? t : looping(1, 1));
  }

  // Longer runs of neighbouring rows suit the memory, and shorter ones give more blocks with less to hold.
  RowTiling across_memory(int64_t inner) const {
    const int most = power_at_least(inner / lanes_, warp_threads);
    const auto with_run = [&](int bytes) { return std::clamp(bytes / (lanes_ * code_.item_bytes), 1, most); };
    if (largest_cluster_ > 1 && row_words() * with_run(128) > long_run_words) {
      for (const int threads : {block_threads, largest_block / 2}) {
        for (const int run : {128, 64}) {
          const auto t = held_by_cluster(with_run(run), threads);
          if (t && (run == 64 || fills_card(t->side_by_side, t->cluster))) return *t;
        }
      }
    }
    for (int side = columns_ <= many_elements ? most : with_run(128); side >= with_run(32); side /= 2) {
      const int64_t wanted = std::min<int64_t>(spare_steps(), many_elements);
      const int threads = side < warp_threads ? warp_threads / side : 1;
      const RowTiling t = with_threads(side, power_at_least(ceil_div(columns_, wanted), threads));
      if (t.turns == 1 && (fills_card(side, 1) || side == with_run(32))) return finished(t);
    }
    int side = with_run(128);
    const auto is_sparse = [&](int cluster) {
      return 5 * ceil_div(rows_, side) * cluster < int64_t{2} * processors_;
    };
    int cluster = 1;
    while (cluster < largest_cluster_ && is_sparse(cluster)) cluster *= 2;
    while (side > with_run(32) && is_sparse(cluster)) side /= 2;
    return finished(looping(side, cluster));
  }

 private:
  // How many steps each thread can take while there are still enough threads to fill the card.
  int64_t spare_steps() const {
    return std::max<int64_t>(rows_ * columns_ / (int64_t{512} * processors_), 1);
  }
  int steps_for(int elements) const { return std::max(elements / lanes_, 1); }
  int most_threads() const { return may_size_blocks_ ? largest_block : block_threads; }

  int64_t row_words() const { return columns_ * lanes_ * code_.held_words; }
  bool fills_card(int side, int cluster) const {
    return 10 * ceil_div(rows_, side) * cluster >= int64_t{9} * processors_;
  }
  bool can_hold(int64_t steps) const {
    const int64_t elements = steps * lanes_;
    return elements * code_.held_words <= most_words &&
           static_cast<double>(elements) * code_.instructions <= most_instructions;
  }

  std::optional<RowTiling> held_by_cluster(int side, int threads) const {
    RowTiling t{.side_by_side = side, .row_threads = threads / side, .cluster = 2};
    const auto steps = [&] { return ceil_div(columns_, t.cluster_threads()); };
    while (t.cluster < largest_cluster_ && (row_words() > int64_t{cluster_words} * t.cluster_threads() ||
                                            !can_hold(steps()) || !fills_card(side, t.cluster)))
      t.cluster *= 2;
    if (!can_hold(steps())) return std::nullopt;
    t.column_steps = static_cast<int>(steps());
    return finished(t);
  }

  // At least so many threads for a row. It has one turn if they can hold the row.
  RowTiling with_threads(int side, int threads) const {
    const int most = may_size_blocks_ && code_.summed_rows == 0 ? largest_block / 2 : block_threads;
    const auto steps = [&] { return ceil_div(columns_, threads); };
    const int enough = steps_for(code_.summed_rows > 0 ? many_elements * 3 / 4 : many_elements);
    while (steps() > enough && threads * side < most) threads *= 2;
    const bool is_held = steps() == 1 || code_.summed_rows > 0 || can_hold(steps());
    return {.side_by_side = side,
            .row_threads = threads,
            .column_steps = is_held ? static_cast<int>(steps()) : 1,
            .turns = is_held ? 1 : steps()};
  }

  RowTiling looping(int side, int cluster) const {
    const int threads =
        cluster > 1 ? most_threads() / side : power_at_least(columns_ / 2, most_threads() / side);
    const auto affordable = static_cast<int>(most_instructions / 4 / (lanes_ * code_.instructions + 1));
    const int64_t steps =
        std::clamp(std::min(128 / (lanes_ * std::max(code_.streamed_bytes, 4)), affordable), 1, 16);
    return {
        .side_by_side = side,
        .row_threads = threads,
        .cluster = cluster,
        .column_steps = static_cast<int>(std::min(steps, ceil_div(columns_, int64_t{threads} * cluster)))};
  }

  RowTiling finished(RowTiling t) const {
    const int together = t.row_threads * t.side_by_side;
    t.lanes = lanes_;
    t.threads = std::max(block_threads, together);
    while (may_size_blocks_ && code_.summed_rows == 0 && t.threads > std::max(smallest_block, together) &&
           2 * rows_ <= int64_t{processors_} * t.rows_at_once())
      t.threads /= 2;
    t.turns = ceil_div(columns_, int64_t{t.cluster_threads()} * t.column_steps);
    const bool is_light = t.column_steps * lanes_ * code_.held_words <= most_words / 2;
    t.blocks_at_once = t.threads <= block_threads || (t.threads < largest_block && is_light) ? 2 : 1;
    if (t.cluster > 1 && is_light) t.blocks_at_once = largest_block / t.threads;
    return t;
  }

  const RowCode& code_;
  int64_t rows_, columns_;
  int lanes_;
  bool may_size_blocks_;
  int processors_, largest_cluster_;
  int64_t cached_bytes_;
};

}  // namespace

RowTiling choose_row_tiling(const RowCode& code, const compiler::RowShape& shape, const Target& target,
                            bool is_alone, int processors) {
  const RowTiler tiler(code, target, is_alone, processors);
  RowTiling t = shape.inner == 1 ? tiler.along_memory() : tiler.across_memory(shape.inner);
  if (target.shuffle_lanes < warp_threads) t.row_steps = 1;
  return t;
}

}  // namespace weft::gpu
