#include "backends/gpu/tiles/product_tile.hpp"

#include <algorithm>

#include "backends/gpu/kernel/epilogue.hpp"
#include "backends/gpu/kernel/totals.hpp"

namespace weft::gpu {

using namespace ir;

namespace {

// The totals turn 64 columns at a time. The later 4 of each 8 lie apart, so that neither access meets a bank
// twice.
constexpr int turned_rows = 8, turned_columns = 64, turned_pitch = 84, turned_apart = 48;
// A Reduce takes the start of shared memory.
constexpr int64_t reduction_bytes = 10 << 10;

const calls::Tiles& tiles_of(const compiler::Stage& stage) {
  return *stage.operation->call_to<calls::Tiles>();
}

}  // namespace

ProductTile::ProductTile(KernelBuilder& b, const compiler::Stage& stage)
    : b_(b),
      stage_(stage),
      nodes_(stage.operation->call()->definition->nodes),
      nest_(*nodes_[0].operation->nest()),
      form_(product_form(*nodes_[0].operation, tiles_of(stage).rounding).value_or(ProductForm{})),
      sizes_{static_cast<int>(tiles_of(stage).rows), static_cast<int>(tiles_of(stage).columns)},
      inputs_(buffers_of(b, stage, nodes_[0])) {
  for (const int loop : form_.batch) grid_.push_back(nest_.extents[loop]);
  for (const int side : {0, 1}) grid_.push_back(ceil_div(extent(side), sizes_[side]));
}

int64_t ProductTile::epilogue_bytes(int threads) {
  return round_up(reduction_bytes + int64_t{threads} / warp_threads * turned_rows * turned_pitch * 4, 1024);
}

void ProductTile::move_to(const Value& number) {
  batch_ = indices_in(b_, number, grid_);
  for (const int side : {1, 0}) {
    first_[side] = b_.index(batch_.back() * sizes_[side]);
    batch_.pop_back();
  }
}

Expressions ProductTile::expressions(const TileShape& shape) const {
  Expressions values(b_, nest_, inputs_, shape);
  for (size_t axis = 0; axis < batch_.size(); ++axis) values.bind(form_.batch[axis], {batch_[axis]});
  return values;
}

// It is mostly the rows that vary, and one text then serves any number of them.
bool ProductTile::is_whole(int loop, int tile) const {
  return nest_.extents[loop] % tile == 0 && (loop != form_.m || !b_.sizes_as_arguments());
}

std::pair<Tiled, Values> ProductTile::steps_from(int loop, const Value& first, int count, int tile) const {
  const int64_t extent = nest_.extents[loop];
  const Tiled tiled{loop, count, extent % count == 0};
  const Value start =
      is_whole(loop, tile) ? first : least(first, b_.size(extent) - (tiled.divides ? count : 1));
  return {tiled, tile_indices(b_, tiled, b_.index(start), b_.size(extent))};
}

void ProductTile::finish(const Matrices& m, bool reads_early, const std::function<Tile()>& multiply) const {
  const int count = 2 * sizes_[1] / turned_columns, ahead = pieces_ahead();
  std::vector<Piece> pieces;
  const auto read_until = [&](int end) {
    while (std::ssize(pieces) < std::min(end, count))
      pieces.push_back(piece_at(static_cast<int>(pieces.size())));
  };
  if (reads_early) read_until(ahead);
  const Tile totals = multiply();
  for (int i = 0; i < count; ++i) {
    read_until(i + std::max(ahead, 1));
    store(pieces[i], turned(m, totals, i));
    if (i % 2 == 0) continue;
    for (const Node& node : std::span(nodes_).subspan(1))
      sum_columns(std::span(pieces).subspan(i - 1, 2), node);
  }
}

Value ProductTile::has_row(const Piece& piece, int step) const {
  return is_whole(form_.m, sizes_[0]) ? truth(true) : piece.row + 4 * step < b_.size(extent(0));
}

Value ProductTile::has_column(const Piece& piece, int step) const {
  return is_whole(form_.n, sizes_[1]) ? truth(true) : piece.column + step < b_.size(extent(1));
}

std::vector<ExprId> ProductTile::plain_reads() const {
  const std::vector<LoopSet> free = free_loops(nest_);
  std::vector<ExprId> found;
  for (ExprId id = 0; id < std::ssize(free); ++id) {
    if (nest_.code[id].op == Op::read && (free[id] & only_loop(form_.k)) == 0 &&
        strided_address(nest_, nest_.read_at(id)).indirect.empty())
      found.push_back(id);
  }
  return found;
}

// As many as the registers beside the totals can hold.
int ProductTile::pieces_ahead() const {
  constexpr int64_t spare_bytes = 96;
  int64_t bytes = 0;
  for (const ExprId id : plain_reads()) {
    const Shape strides = strided_address(nest_, nest_.read_at(id)).strides;
    bytes += itemsize(inputs_[nest_.read_at(id).input].dtype()) * (strides[form_.m] != 0 ? 2 : 1) *
             (strides[form_.n] != 0 ? 8 : 1);
  }
  return form_.is_split() ? 0 : static_cast<int>(spare_bytes / std::max<int64_t>(bytes, 1));
}

ProductTile::Piece ProductTile::piece_at(int number) const {
  const Value row = b_.index(first_[0] + (member() >> 5) * 16 + number % 2 * turned_rows +
                             field(thread(), 8, 4)),
              column = b_.index(first_[1] + number / 2 * turned_columns + field(thread(), 1, 8) * 8);
  auto [along, columns] = steps_from(form_.n, column, 8, sizes_[1]);
  Piece piece{row, column, {}, expressions({Tiled{.loop = form_.m, .steps = 2, .run = 1}, along})};
  for (const Value& own : {row, row + 4})
    piece.rows.push_back(b_.index(is_whole(form_.m, sizes_[0]) ? own : least(own, b_.size(extent(0)) - 1)));
  piece.values.bind(form_.m, piece.rows);
  piece.values.bind(form_.n, std::move(columns));
  if (std::ranges::all_of(nodes_[0].operation->outputs, is_half, &Type::dtype))
    piece.values.serve_tensor_cores();
  piece.values.write(plain_reads());
  return piece;
}

Tile ProductTile::turned(const Matrices& m, const Tile& totals, int number) const {
  const Buffer memory = m.memory(float32);
  const Value own = b_.index(reduction_bytes / 4 + (thread() >> 5) * (turned_rows * turned_pitch));
  const Value to = b_.index(own + field(thread(), 4, 8) * turned_pitch +
                            field(thread(), 2, 2) * turned_apart + field(thread(), 1, 2) * 2);
  b_.barrier(Barrier::warp);
  for (int eighth = 0; eighth < turned_columns / 8; ++eighth) {
    const int column = number / 2 * turned_columns / 4 + 2 * eighth;
    b_.store(memory, to + eighth * 4,
             {totals.at({number % 2, column, 0}), totals.at({number % 2, column + 1, 0})});
  }
  b_.barrier(Barrier::warp);
  Tile tile{{2, 8, 1}};
  const Value from = b_.index(own + field(thread(), 8, 4) * turned_pitch + field(thread(), 1, 8) * 4);
  for (int i = 0; i < 4; ++i) {
    for (const Value& value : b_.load(memory, from + (i / 2 * 4 * turned_pitch + i % 2 * turned_apart), 4))
      tile.values.push_back(value);
  }
  return tile;
}

// The parts of an infinity give NaN, so whatever is not finite is summed again in the plain way.
void ProductTile::mend(Tile& totals, Expressions values) const {
  Value excess = literal({}, Scalar::float32);
  for (Value& total : totals.values) {
    total = b_.variable(Scalar::float32, total, "total");
    excess = b_.let(excess + (total - total));  // NOLINT(misc-redundant-expression): NaN unless finite
  }
  b_.when(excess != excess, [&] {  // NOLINT(misc-redundant-expression)
    values.write({form_.sum});
    for (const Point& point : points_within(totals.steps))
      b_.assign(totals.at(point), values.at(form_.sum, point));
  });
}

void ProductTile::store(Piece& piece, Tile totals) const {
  if (form_.is_split()) mend(totals, piece.values);
  piece.values.tile(form_.sum) = totals;

  const Shape strides = row_major_strides(nest_.domain());
  Value origin = piece.column;
  for (size_t axis = 0; axis < batch_.size(); ++axis)
    origin = origin + batch_[axis] * b_.size(strides[form_.batch[axis]]);
  std::vector<Output> outputs;
  for (size_t i = 0; i < nest_.results.size(); ++i)
    outputs.push_back({nest_.results[i], output_of(b_, stage_, nodes_[0].outputs[i])});
  const TileLayout layout{
      .steps = totals.steps,
      .run_axis = 1,
      .run = run(),
      .address =
          [&](const Point& point) {
            return origin + piece.rows[point[0]] * b_.size(strides[form_.m]) + point[1];
          },
      .is_inside =
          [&](const Point& point) { return has_row(piece, point[0]) && has_column(piece, point[1]); }};
  write_epilogue(b_, piece.values, outputs, layout);
}

void ProductTile::sum_columns(std::span<Piece> pieces, const Node& node) const {
  const ExprId result =
      nest_.results[std::ranges::find(nodes_[0].outputs, node.inputs[0]) - nodes_[0].outputs.begin()];
  const Totals sums = start_totals(b_, Op::add, float32, 8);
  for (Piece& piece : pieces) {
    for (const Point& point : points_within({2, 8, 1})) {
      const Value term =
          choose(has_row(piece, point[0]), piece.values.at(result, point), literal({}, Scalar::float32));
      b_.assign(sums.values[point[1]], sums.values[point[1]] + term);
    }
  }
  b_.add({Reduce{.totals = sums, .apart = 8, .count = threads() / 8, .only_first = true}});
  const TileLayout layout{
      .steps = {1, 8, 1},
      .run_axis = 1,
      .run = run(),
      .address =
          [&](const Point& point) {
            return first_[0] / sizes_[0] * b_.size(extent(1)) + pieces[0].column + point[1];
          },
      .is_inside = [&](const Point& point) { return member() < 8 && has_column(pieces[0], point[1]); }};
  store_tile(b_, {layout.steps, sums.values}, output_of(b_, stage_, node.outputs[0]), layout);
}

}  // namespace weft::gpu
