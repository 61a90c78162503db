#include "backends/gpu/strategies/tiling_rules.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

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
Tiled rows_of(const Nest& nest, int last, const Shape& strides, bool sums_columns) {
  constexpr int64_t most_copies = 4;
  for (int loop = last; loop >= 0; --loop) {
    const auto copies = static_cast<int>(nest.extents[loop]);
    if (strides[loop] == 0 && nest.extents[loop] <= most_copies)
      return {loop, sums_columns ? dividing(copies, 2) : copies};
  }
  if (last < 0 || sums_columns) return {};
  return {last, dividing(nest.extents[last], nest.reductions.empty() ? rows_per_thread : 1)};
}

// Gives the rest of a block's threads to m, unless the other loops have some already, and to those, and
// counts the blocks.
Tiling filled(Tiling t, const Nest& nest) {
  const int m = t.tile[0].loop, n = nest.rank - 1;
  const int64_t rows = m < 0 ? 1 : ceil_div(nest.extents[m], t.tile[0].steps);
  const int64_t rest = element_count(nest.domain()) / nest.extents[n] / (m < 0 ? 1 : nest.extents[m]);
  if (std::exchange(t.threads_rest, 1) == 1) t.threads_m = threads_for(rows, block_threads / t.threads());
  t.threads_rest = static_cast<int>(
      std::min<uint64_t>(block_threads / t.threads(), std::bit_ceil(static_cast<uint64_t>(rest))));
  const int64_t columns = ceil_div(nest.extents[n], t.tile[1].steps);
  // A few idle threads cost less than tiny blocks.
  while (t.threads() < block_threads / 2 && t.threads_m < rows) t.threads_m *= 2;
  while (t.threads() < block_threads / 2 && t.threads_n < columns) t.threads_n *= 2;
  t.blocks_n = ceil_div(columns, t.threads_n);
  t.blocks_m = ceil_div(rows, t.threads_m);
  t.blocks_rest = ceil_div(rest, t.threads_rest);
  return t;
}

// Up to `limit`, and enough to fill the sectors that they read.
int lanes_for(int64_t columns, int64_t limit) {
  return std::max(threads_for(columns, static_cast<int>(limit)),
                  std::min(warp_threads / 4,
                           static_cast<int>(std::bit_ceil(static_cast<uint64_t>(std::min(columns, limit))))));
}

// A loop of the domain and one of the reduction that stand in one subscript.
std::optional<std::pair<int, int>> sliding_loops(const Nest& nest, const Affine& subscript) {
  int outer = -1, inner = -1;
  for (const Affine::Term& term : subscript.terms) {
    if (nest.code[term.expr].op != Op::index) return std::nullopt;
    const auto loop = static_cast<int>(nest.code[term.expr].payload);
    int& side = loop < nest.rank ? outer : inner;
    side = std::max(side, loop);
  }
  return outer >= 0 && inner >= 0 ? std::optional(std::pair(outer, inner)) : std::nullopt;
}

// The steps that a thread takes of the longer of two such loops.
Tiled stretch_of(const Nest& nest, int loop) {
  int steps = 8;
  while (nest.extents[loop] % steps != 0) --steps;
  return {loop, steps};
}

}  // namespace

std::optional<Tiling> transposing_tiling(const Workload& workload) {
  const Operation& operation = workload.operation;
  const Nest& nest = *operation.nest();
  const ExprId id = workload.processors > 0 && nest.rank > 1 && nest.reductions.empty()
                        ? streamed_read(operation)
                        : no_expr;
  if (id == no_expr) return std::nullopt;
  const Shape strides = strided_address(nest, nest.read_at(id)).strides;
  const int m = static_cast<int>(std::ranges::find(strides, 1) - strides.begin()), n = nest.rank - 1;
  if (m >= n || strides[n] == 0) return std::nullopt;
  const int64_t read = itemsize(operation.inputs[nest.read_at(id).input].dtype),
                stored = widest_item(operation, nest, 1);
  if (nest.extents[m] * read < least_streamed_row || nest.extents[n] * stored < least_streamed_row)
    return std::nullopt;
  Tiling t{.tile = {Tiled{m, dividing(nest.extents[m], std::min<int64_t>(load_bytes / read, 4))},
                    Tiled{n, dividing(nest.extents[n], std::min<int64_t>(load_bytes / stored, 8))}}};
  // A warp takes runs of about equal length on both sides.
  const bool stores_more = t.tile[1].steps * stored > t.tile[0].steps * read;
  t.threads_n = lanes_for(nest.extents[n] / t.tile[1].steps, stores_more ? 4 : 8);
  return filled(t, nest);
}

std::optional<Tiling> segment_tiling(const Workload& workload) {
  const Nest& nest = *workload.operation.nest();
  const ExprId bound = workload.processors > 0 && nest.rank > 0 ? bound_of(nest) : no_expr;
  if (bound == no_expr) return std::nullopt;
  const int n = nest.rank - 1, k = nest.reductions[0].loops[0];
  const bool has_rows = (free_loops(nest)[bound] & only_loop(n)) == 0;
  // Finding an entry takes more instructions than adding it, and is wasted past a short segment's end.
  const bool are_short = mean_segment(nest) <= 2;
  const int in_flight = are_short ? 2 : 4;
  const int width =
      are_short && std::ranges::all_of(workload.operation.outputs, is_half, &Type::dtype) ? 8 : 4;
  Tiling t{.tile = {Tiled{}, Tiled{n, has_rows ? dividing(nest.extents[n], width) : 1},
                    Tiled{k, dividing(nest.extents[k], in_flight)}}};
  const int64_t columns = nest.extents[n] / t.tile[1].steps,
                threads = element_count(nest.domain()) / t.tile[1].steps;
  const int64_t wanted = int64_t{4} * block_threads * workload.processors / threads;
  const int64_t most = std::min<int64_t>(workload.target.shuffle_lanes, has_rows && columns > 2 ? 8 : 16);
  t.lanes_k = dividing(nest.extents[k] / t.tile[2].steps, std::clamp<int64_t>(wanted, 1, most));
  t.shuffles = t.lanes_k > 1;
  t.threads_n = lanes_for(columns, block_threads / t.lanes_k);
  t = filled(t, nest);
  // Whole warps must come to the shuffles.
  t.threads_rest *= std::max(1, warp_threads / t.threads());
  return t;
}

std::optional<Tiling> stencil_tiling(const Workload& workload) {
  constexpr int64_t most_taps = 11, most_copies = 4, least_results = 1 << 14;
  const Nest& nest = *workload.operation.nest();
  if (workload.processors == 0 || nest.reductions.size() != 1 || nest.reductions[0].combine != Op::add ||
      element_count(nest.domain()) < least_results)
    return std::nullopt;
  const Instruction& term = nest.code[nest.code[outer_reductions(nest).at(0)].args[0]];
  const std::vector<LoopSet> free = free_loops(nest);
  const int n = nest.rank - 1;
  for (int factor = 0; factor < 2 && term.op == Op::mul; ++factor) {
    // Otherwise it is a product of matrices, whose tiles share more.
    const ExprId id = term.args[factor];
    if (nest.code[id].op != Op::read || points(nest, domain_loops(nest) & ~free[id]) > most_copies) continue;
    if (std::abs(strided_address(nest, nest.read_at(id)).strides[n]) > 2) continue;
    Tiling t{.tile = {Tiled{}, Tiled{n, dividing(nest.extents[n], 4)}}};
    for (const Affine& subscript : nest.read_at(id).subscripts) {
      const auto [outer, inner] = sliding_loops(nest, subscript).value_or(std::pair(-1, -1));
      if (outer == n && nest.extents[n] < nest.extents[inner]) return std::nullopt;
      if (outer == n) t.tile[1].steps = 1;
      if (outer < 0 || outer == n || std::min(nest.extents[outer], nest.extents[inner]) > most_taps) continue;
      const auto whole = [&](int loop) { return Tiled{loop, static_cast<int>(nest.extents[loop])}; };
      const bool sums_taps = nest.extents[inner] <= nest.extents[outer];
      t.tile[0] = sums_taps ? stretch_of(nest, outer) : whole(outer);
      t.tile[2] = sums_taps ? whole(inner) : stretch_of(nest, inner);
    }
    if (t.tile[0].loop < 0) continue;
    if (t.tile[0].steps + t.tile[2].steps > 16) t.tile[1].steps = std::min(t.tile[1].steps, 2);
    t.threads_n = lanes_for(nest.extents[n] / t.tile[1].steps, warp_threads);
    return filled(t, nest);
  }
  return std::nullopt;
}

std::optional<Tiling> streaming_tiling(const Workload& workload) {
  const Operation& operation = workload.operation;
  const Nest& nest = *operation.nest();
  const ExprId id = workload.processors > 0 && nest.rank > 0 ? streamed_read(operation) : no_expr;
  if (id == no_expr) return std::nullopt;
  const int n = nest.rank - 1;
  const Shape strides = strided_address(nest, nest.read_at(id)).strides;
  const int64_t item = itemsize(operation.inputs[nest.read_at(id).input].dtype);
  const int along = streamed_loops(operation, id);
  if (along == 0) return std::nullopt;

  const std::vector<int> summed = nest.reductions.empty() ? std::vector<int>() : nest.reductions[0].loops;
  const int64_t terms = summed.empty() ? 1 : points(nest, loops_of(nest.reductions[0]));
  const bool sums_columns = terms > short_sum;
  Tiling t;
  t.tile[0] = rows_of(nest, nest.rank - along - 1, strides, sums_columns);

  int64_t width = std::min<int64_t>(load_bytes / widest_item(operation, nest, item), 8);
  // Narrower loads leave room in shared memory for partial results of several values each.
  if (has_rule(operation) && block_threads * (width + 1) * total_bytes(nest) > workload.scratch_bytes)
    width /= 2;
  t.tile[1] = {n, dividing(nest.extents[n], width)};
  // Along a single line, only the last tile is ragged.
  if (nest.extents.size() == 1 && t.tile[1].steps < width) t.tile[1] = {n, static_cast<int>(width), false};
  if (!summed.empty())
    t.tile[2] = {std::ranges::max(summed, {}, [&](int loop) { return nest.extents[loop]; })};

  const int64_t columns = nest.extents[n] / t.tile[1].steps;
  const int64_t rows = t.tile[0].loop < 0 ? 1 : ceil_div(nest.extents[t.tile[0].loop], t.tile[0].steps);
  const int64_t rest = element_count(nest.domain()) / nest.extents[n] /
                       (t.tile[0].loop < 0 ? 1 : nest.extents[t.tile[0].loop]);
  const int64_t lanes = sums_columns ? columns_per_block / t.tile[1].steps : block_threads;
  t.threads_n = lanes_for(columns, lanes);
  // The threads of the rest come next, and carry a short row on.
  if (along == 2) t.threads_rest = lanes_for(nest.extents[n - 1], std::max<int64_t>(lanes / t.threads_n, 1));
  if (sums_columns) {
    // Enough groups to fill the card, each with a few loads in flight.
    const int64_t threads = rest * rows * round_up(columns, t.threads_n);
    const int64_t wanted = ceil_div(int64_t{8} * block_threads * workload.processors, threads);
    t.groups_k = static_cast<int>(std::bit_floor(static_cast<uint64_t>(
        std::min({wanted, nest.extents[t.tile[2].loop], int64_t{block_threads / t.threads()}}))));
  }
  t = filled(t, nest);
  t.unroll = sums_columns ? steps_in_flight : static_cast<int>(short_sum);
  const bool fits =
      t.groups_k == 1 || int64_t{t.groups_k} * (t.results() + 1) * std::max<int64_t>(total_bytes(nest), 8) <=
                             workload.scratch_bytes;
  if (!fits || t.blocks() < workload.processors / 4) return std::nullopt;
  return t;
}

}  // namespace weft::gpu
