#include "backends/cpu/kernels/tiled.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <numeric>
#include <utility>

#include "backends/cpu/run/autotune.hpp"
#include "backends/cpu/run/threads.hpp"

namespace weft::cpu {

void Tiled::prepare(const PlacedNest& placed, const Needs& needs, Resources& resources) {
  output_ = placed.outputs[0];
  split_ = placed.split;
  constexpr int usual_threads = 8;
  const int wanted_parts = resources.plan_parts(shape_.cycles, split_.most_parts);
  cut_into_blocks(needs, needs.has_fixed_blocks ? usual_threads : wanted_parts);
  set_parts(std::min<int64_t>(wanted_parts, blocks_));
  if (split_.loop >= 0) set_parts(ceil_div(placed.nest().extents[split_.loop], split_.step));
  values_at_ = round_up(needs.own_bytes, 64);
  // An odd number of vectors keeps the rows from competing for the same sets of the cache.
  const int lanes = resources.simd.lanes(shape_.dtype);
  values_row_ = shape_.has_epilogue
                    ? (ceil_div(std::min(block_columns_, reach(shape_.columns)), lanes) | 1) * lanes
                    : shape_.rows.out;
  const int64_t values_bytes = shape_.has_epilogue ? block_rows_ * values_row_ * itemsize(shape_.dtype) : 0;
  resources.tile_bytes = std::max(resources.tile_bytes, values_at_ + values_bytes);
  if (!shape_.has_epilogue) return;
  const LanePlanner planner(*placed.operation, resources.target, shape_.sum);
  epilogue_ = lower(placed, planner, block_options(placed, planner), resources);
}

int64_t Tiled::batches_in_reach() const {
  int64_t count = 1;
  for (const ProductShape::Axis& axis : shape_.batches) count *= reach(axis);
  return count;
}

// Among the cuts whose blocks fit the cache, the one that gives the busiest thread least to do.
void Tiled::cut_into_blocks(const Needs& needs, int wanted_parts) {
  const int64_t rows = reach(shape_.rows);
  const int64_t columns = reach(shape_.columns);
  const int64_t units = ceil_div(columns, needs.column_unit);
  const int64_t widest_step = int64_t{max_width} * resources().simd.lanes(shape_.dtype);
  double least = std::numeric_limits<double>::infinity();
  for (int64_t down = 0; down < wanted_parts; ++down) {
    const int64_t height = round_up(ceil_div(rows, ceil_div(rows, most_block_rows) + down), 2);
    const int64_t most_units =
        std::max<int64_t>(1, needs.block_bytes / (height * needs.column_unit * itemsize(shape_.dtype)));
    for (int64_t across = 0; across < wanted_parts; ++across) {
      int64_t width = ceil_div(units, ceil_div(units, most_units) + across) * needs.column_unit;
      // The epilogue is quickest in the interpreter's widest steps.
      if (shape_.has_epilogue && wanted_parts == 1 && width < columns && width > widest_step)
        width = round_up(width, widest_step);
      const int64_t blocks = batches_in_reach() * ceil_div(rows, height) * ceil_div(columns, width);
      // A part that takes whole rows of blocks gets its share of the narrow ones too.
      const int64_t in_row = ceil_div(columns, width);
      const int64_t own = ceil_div(blocks, wanted_parts);
      const int64_t own_columns = own / in_row * columns + own % in_row * width;
      const double time =
          static_cast<double>(own_columns) * (static_cast<double>(height) + needs.rows_of_overhead);
      if (time >= least) continue;
      least = time;
      block_rows_ = height;
      block_columns_ = width;
      blocks_ = blocks;
    }
  }
}

LowerOptions Tiled::block_options(const PlacedNest& placed, const LanePlanner& planner) const {
  LowerOptions options{.lane_loop = shape_.columns.loop,
                       .block_lanes = planner.block_lanes(),
                       .ranged = ~ir::LoopSet{0},
                       .given = shape_.sum,
                       .given_at = {shape_.dtype, {tile_entry, 0}, Shape(placed.nest().extents.size(), 0)}};
  // Every block must start on a multiple of the lanes.
  int64_t stretch = block_columns_ < reach(shape_.columns) ? block_columns_ : 0;
  if (shape_.columns.loop == split_.loop) stretch = std::gcd(stretch, split_.step);
  if (stretch == 0) {
    options.ranged &= ~ir::only_loop(shape_.columns.loop);
  } else {
    options.block_lanes = block_lanes_within(stretch, options.block_lanes);
  }
  if (shape_.rows.loop >= 0) options.given_at.strides[shape_.rows.loop] = values_row_;
  options.given_at.strides[shape_.columns.loop] = 1;
  return options;
}

void Tiled::run_part(Table table, int64_t part) const {
  if (split_.loop >= 0) {
    for (int64_t block = 0; block < blocks_; ++block) run_block(table, block, part * split_.step);
    return;
  }
  const int64_t last = part_start(blocks_, parts(), part + 1);
  for (int64_t block = part_start(blocks_, parts(), part); block < last; ++block) run_block(table, block, 0);
}

void Tiled::run_block(Table table, int64_t number, int64_t origin) const {
  int64_t a = 0;
  int64_t b = 0;
  int64_t position = 0;
  bool is_empty = false;  // as some of the last stretch's are
  const auto enter = [&](const ProductShape::Axis& axis, int64_t step) -> std::pair<int64_t, int64_t> {
    if (axis.loop < 0) return {0, 1};
    const int64_t length = reach(axis);
    const int64_t steps = step >= length ? 1 : ceil_div(length, step);
    const int64_t start = axis.loop == split_.loop ? origin : 0;
    const int64_t first = start + (steps == 1 ? 0 : std::exchange(number, number / steps) % steps * step);
    const int64_t last = std::min({first + step, start + length, axis.extent});
    set_range(table, axis.loop, first, last);
    is_empty |= last <= first;
    a += first * axis.a;
    b += first * axis.b;
    position += first * axis.out;
    return {first, last - first};
  };
  const auto [column, columns] = enter(shape_.columns, block_columns_);
  const auto [row, rows] = enter(shape_.rows, block_rows_);
  for (auto axis = shape_.batches.rbegin(); axis != shape_.batches.rend(); ++axis) enter(*axis, 1);
  if (is_empty) return;
  const auto to_chosen = [&](const ProductShape::Choice& choice) -> int64_t {
    if (choice.stride == 0) return 0;
    const int64_t batch = choice.loop < 0 ? 0 : table[first_range_entry + 2 * choice.loop];
    return (choice.first.as<int64_t>(table)[batch * choice.step] - batch) * choice.stride;
  };
  a += to_chosen(shape_.a.choice);
  b += to_chosen(shape_.b.choice);

  const int64_t size = itemsize(shape_.dtype);
  std::byte* memory = Resources::tile_memory();
  const Block block{
      .a = shape_.a.first.as<std::byte>(table) + a * itemsize(shape_.a.dtype),
      .b = shape_.b.first.as<std::byte>(table) + b * itemsize(shape_.b.dtype),
      .position = position,
      .values = shape_.has_epilogue ? memory + values_at_ : output_.as<std::byte>(table) + position * size,
      .values_row = values_row_,
      .rows = rows,
      .columns = columns,
      .first_row = row};
  table[tile_entry] = reinterpret_cast<intptr_t>(block.values) - (row * values_row_ + column) * size;
  fill(block, table, memory);
  if (shape_.has_epilogue) resources().simd.enter(epilogue_.data(), table);
}

Tiled::Block Tiled::first_block() const {
  return {.values_row = values_row_,
          .rows = std::min(block_rows_, shape_.rows.extent),
          .columns = std::min(block_columns_, shape_.columns.extent)};
}

double Tiled::seconds() const {
  Block block = first_block();
  const int64_t last = shape_.depth.extent - 1;
  const std::vector<std::byte> a(((block.rows - 1) * shape_.rows.a + last * shape_.depth.a + 1) *
                                 itemsize(shape_.a.dtype));
  const std::vector<std::byte> b(((block.columns - 1) * shape_.columns.b + last * shape_.depth.b + 1) *
                                 itemsize(shape_.b.dtype));
  std::vector<std::byte> values(block.rows * block.values_row * itemsize(shape_.dtype));
  block.a = a.data();
  block.b = b.data();
  block.values = values.data();
  Table table = resources().table();
  const auto results = static_cast<double>(shape_.batch_count() * shape_.rows.extent * shape_.columns.extent);
  return seconds_of([&] { fill(block, table, Resources::tile_memory()); }) * results /
         static_cast<double>(block.rows * block.columns);
}

std::string Tiled::describe_blocks() const {
  return fmt::format("in blocks of {} x {}, {} steps of epilogue{}", block_rows_, block_columns_,
                     epilogue_.size(), split_.loop >= 0 ? "" : fmt::format(", {} thread(s)", parts()));
}

}  // namespace weft::cpu
