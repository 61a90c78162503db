#include "backends/gpu/strategies/streaming.hpp"

#include <algorithm>
#include <numeric>

#include "ir/merge_rule.hpp"
#include "ir/traffic.hpp"

namespace weft::gpu {
namespace {

using namespace ir;

constexpr int64_t load_bytes = 16;
// One thread takes a sum of so few terms by itself.
constexpr int64_t short_sum = 16;
constexpr int rows_per_thread = 4, steps_in_flight = 8;

// The largest power of two that divides the extent, up to a limit.
int dividing(int64_t extent, int64_t limit) {
  return static_cast<int>(
      std::gcd(extent, static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(limit)))));
}

// As many threads as leave at most an eighth of them idle.
int threads_for(int64_t steps, int limit) {
  while (limit > 1 && round_up(steps, limit) * 7 > steps * 8) limit /= 2;
  return limit;
}

int64_t widest_item(const Operation& operation, const Nest& nest, int64_t item) {
  for (const Type& type : operation.outputs)
    item = std::max(item, nest.reductions.empty() || is_large(type) ? itemsize(type.dtype) : 0);
  return item;
}

// A short loop that the stream ignores costs no further loads. Failing that, a few rows share what each
// column needs.
Tiled rows_of(const Nest& nest, const Shape& strides, bool sums_columns) {
  constexpr int64_t most_copies = 4;
  for (int loop = nest.rank - 2; loop >= 0; --loop) {
    const auto copies = static_cast<int>(nest.extents[loop]);
    if (strides[loop] == 0 && nest.extents[loop] <= most_copies)
      return {loop, sums_columns ? dividing(copies, 2) : copies};
  }
  if (nest.rank < 2 || sums_columns) return {};
  return {nest.rank - 2,
          dividing(nest.extents[nest.rank - 2], nest.reductions.empty() ? rows_per_thread : 1)};
}

}  // namespace

std::optional<Tiling> streaming_tiling(const Workload& workload) {
  const Operation& operation = workload.operation;
  const Nest& nest = *operation.nest();
  const ExprId id = workload.processors > 0 && nest.rank > 0 ? streamed_read(operation) : no_expr;
  if (id == no_expr) return std::nullopt;
  const int n = nest.rank - 1;
  const Shape strides = strided_address(nest, nest.read_at(id)).strides;
  const int64_t item = itemsize(operation.inputs[nest.read_at(id).input].dtype);
  if (strides[n] != 1 || nest.extents[n] * item < least_streamed_row) return std::nullopt;

  const std::vector<int> summed = nest.reductions.empty() ? std::vector<int>() : nest.reductions[0].loops;
  const int64_t terms = summed.empty() ? 1 : points(nest, loops_of(nest.reductions[0]));
  const bool sums_columns = terms > short_sum;
  Tiling t;
  t.tile[0] = rows_of(nest, strides, sums_columns);

  int64_t width = std::min<int64_t>(load_bytes / widest_item(operation, nest, item), 8);
  // Narrower loads leave room in shared memory for partial results of several values each.
  if (has_rule(operation) && block_threads * (width + 1) * total_bytes(nest) > workload.scratch_bytes)
    width /= 2;
  t.tile[1] = {n, dividing(nest.extents[n], width)};
  if (!summed.empty())
    t.tile[2] = {std::ranges::max(summed, {}, [&](int loop) { return nest.extents[loop]; })};

  const int64_t columns = nest.extents[n] / t.tile[1].steps;
  const int64_t rows = t.tile[0].loop < 0 ? 1 : ceil_div(nest.extents[t.tile[0].loop], t.tile[0].steps);
  const int64_t rest = element_count(nest.domain()) / nest.extents[n] /
                       (t.tile[0].loop < 0 ? 1 : nest.extents[t.tile[0].loop]);
  const int64_t lanes = sums_columns ? columns_per_block / t.tile[1].steps : block_threads;
  t.threads_n =
      std::max(threads_for(columns, static_cast<int>(lanes)),
               std::min(warp_threads / 4,
                        static_cast<int>(std::bit_ceil(static_cast<uint64_t>(std::min(columns, lanes))))));
  if (sums_columns) {
    // Enough groups to fill the card, each with a few loads in flight.
    const int64_t threads = rest * rows * round_up(columns, t.threads_n);
    const int64_t wanted = ceil_div(int64_t{8} * block_threads * workload.processors, threads);
    t.groups_k = static_cast<int>(std::bit_floor(static_cast<uint64_t>(
        std::min({wanted, nest.extents[t.tile[2].loop], int64_t{block_threads / t.threads_n}}))));
  }
  t.threads_m = threads_for(rows, block_threads / t.threads());
  t.threads_rest = static_cast<int>(
      std::min<uint64_t>(block_threads / t.threads(), std::bit_ceil(static_cast<uint64_t>(rest))));
  t.unroll = sums_columns ? steps_in_flight : static_cast<int>(short_sum);
  t.blocks_n = ceil_div(columns, t.threads_n);
  t.blocks_m = ceil_div(rows, t.threads_m);
  t.blocks_rest = ceil_div(rest, t.threads_rest);
  const bool fits =
      t.groups_k == 1 || int64_t{t.groups_k} * (t.results() + 1) * std::max<int64_t>(total_bytes(nest), 8) <=
                             workload.scratch_bytes;
  if (!fits || t.blocks() < workload.processors / 4) return std::nullopt;
  return t;
}

}  // namespace weft::gpu
