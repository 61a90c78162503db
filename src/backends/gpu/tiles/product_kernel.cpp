// A block computes a tile, from factors that pass through shared memory a few steps at a time. Each warp
// then turns its totals in shared memory, so that a lane has 8 neighbours, and the epilogue moves whole
// lines.
#include <fmt/format.h>

#include <algorithm>

#include "backends/gpu/kernel/epilogue.hpp"
#include "backends/gpu/kernel/totals.hpp"
#include "backends/gpu/tiles/product.hpp"
#include "backends/gpu/tiles/strategies.hpp"

namespace weft::gpu {
namespace {

using namespace ir;

// A stage has one line of each factor.
constexpr int half_steps = 64, split_steps = 32;
// The totals turn 64 columns at a time. The later 4 of each 8 lie apart, so that neither access meets a bank
// twice.
constexpr int turned_columns = 64, turned_pitch = 84, turned_apart = 48;
// A Reduce takes the start of shared memory.
constexpr int64_t reduction_bytes = 8192;

int64_t stage_bytes(const ProductForm& form, const calls::Tiles& tiles) {
  return (tiles.rows + tiles.columns) * (form.is_split ? 256 : 128);
}

class ProductStrategy final : public Strategy {
 public:
  ProductStrategy(KernelBuilder& b, const compiler::Stage& stage, const Target& target)
      : b_(b),
        stage_(stage),
        target_(target),
        tiles_(*stage.operation->call_to<calls::Tiles>()),
        nodes_(stage.operation->call()->definition->nodes),
        nest_(*nodes_[0].operation->nest()),
        form_(product_form(*nodes_[0].operation).value_or(ProductForm{})),
        sizes_{static_cast<int>(tiles_.rows), static_cast<int>(tiles_.columns)},
        loops_{form_.m, form_.n} {
    for (const int loop : form_.batch) grid_.push_back(nest_.extents[loop]);
    for (const int side : {0, 1}) grid_.push_back(ceil_div(nest_.extents[loops_[side]], sizes_[side]));
  }

  int64_t blocks() const override { return element_count(grid_); }

  void build(const Value& block) override {
    Kernel& kernel = b_.kernel();
    kernel.threads = 2 * sizes_[0];
    const int64_t each = stage_bytes(form_, tiles_),
                  registers = sizes_[1] / (form_.is_split ? 1 : 2) + (form_.is_split ? 96 : 60);
    const auto at_once = [&](int stages) {
      return std::min(65536 / (registers * kernel.threads), target_.shared_bytes / (stages * each + 1024));
    };
    stages_ = form_.is_split ? 2 : 3;
    kernel.blocks_at_once = static_cast<int>(std::max<int64_t>(at_once(stages_), 1));
    kernel.choices.push_back(fmt::format("a {}product on tensor cores, in tiles of {} by {}, with {} stages",
                                         form_.is_split ? "split " : "", sizes_[0], sizes_[1], stages_));
    const Matrices m(b_, target_, std::max(stages_ * each, product_bytes(form_, tiles_)));
    inputs_ = buffers_of(b_, stage_, nodes_[0]);
    batch_ = indices_in(b_, block, grid_);
    for (const int side : {1, 0}) {
      first_[side] = b_.index(batch_.back() * sizes_[side]);
      batch_.pop_back();
    }
    const Tile totals = m.totals(sizes_[1]);
    form_.is_split ? multiply_split(m, totals) : multiply_halves(m, totals);
    b_.barrier();
    for (int first = 0; first < sizes_[1]; first += turned_columns) finish(turned(m, totals, first), first);
  }

 private:
  int64_t depth() const { return nest_.extents[form_.k]; }
  Value stage_at(const Value& turn) const { return b_.index(turn % stages_ * stage_bytes(form_, tiles_)); }

  void multiply_halves(const Matrices& m, const Tile& totals) const {
    std::array<Factor, 2> factors;
    for (const int side : {0, 1})
      factors[side] = Factor(nodes_[0], form_.factors[side], form_.batch, loops_[side], form_.k);
    const auto matrix = [&](int side, const Value& stage) {
      SharedMatrix found = factors[side].tile(sizes_[side], half_steps);
      found.start = stage + side * sizes_[0] * 128;
      return found;
    };
    const Value turns = b_.size(ceil_div(depth(), half_steps));
    const auto fetch = [&](const Value& turn) {
      b_.when(turn < turns, [&] {
        const Value stage = stage_at(turn);
        for (const int side : {0, 1}) {
          const SharedMatrix to = matrix(side, stage);
          m.fetch(to,
                  factors[side].source(b_, stage_, to, batch_, {first_[side], nest_.extents[loops_[side]]},
                                       {turn * half_steps, depth()}));
        }
      });
      m.end_fetches();
    };
    constexpr int ahead = 2;
    for (int turn = 0; turn < ahead; ++turn) fetch(turn);
    b_.loop(turns, 1, [&](const Value& turn) {
      m.await_fetches(ahead - 1);
      const Value stage = stage_at(turn);
      m.multiply({{totals, matrix(0, stage).from(m.group() * group_rows), matrix(1, stage),
                   static_cast<int>(std::min<int64_t>(depth(), half_steps))}});
      fetch(b_.index(turn + ahead));
      m.await_products({totals});
    });
  }

  Expressions on_tile(const TileShape& shape) const {
    Expressions values(b_, nest_, inputs_, shape);
    for (size_t axis = 0; axis < batch_.size(); ++axis) values.bind(form_.batch[axis], {batch_[axis]});
    return values;
  }

  // `count` steps from `first` on, a multiple of that. Past the loop's end they repeat the last that fit.
  std::pair<Tiled, Values> steps_from(int loop, const Value& first, int count, int tile) const {
    const int64_t extent = nest_.extents[loop];
    const Tiled tiled{loop, count, extent % count == 0};
    const Value start =
        extent % tile == 0 ? first : least(first, b_.size(extent) - (tiled.divides ? count : 1));
    return {tiled, tile_indices(b_, tiled, b_.index(start), b_.size(extent))};
  }

  SharedMatrix part_of(int side, int part, const Value& stage) const {
    return {float32, sizes_[side], split_steps, false,
            stage + (side * 2 * sizes_[0] + part * sizes_[side]) * 128};
  }

  // A thread takes squares of 4 by 4. What it has loaded for one waits in variables for a turn.
  struct Square {
    int side;
    Value line;
    std::map<ExprId, Tile> reads;
  };

  std::vector<Square> own_squares() const {
    std::vector<Square> squares;
    const int lines = b_.kernel().threads / 2;
    for (const int side : {0, 1}) {
      for (int first = 0; first < sizes_[side]; first += lines)
        squares.push_back(
            {side, b_.index(field(thread(), 8, std::min(lines, sizes_[side]) / 4) * 4 + first)});
    }
    return squares;
  }

  static Value own_step() { return field(thread(), 1, 8) * 4; }

  Expressions on(const Square& square, const Value& turn) const {
    auto [across, lines] =
        steps_from(loops_[square.side], first_[square.side] + square.line, 4, sizes_[square.side]);
    auto [along, steps] = steps_from(form_.k, turn * split_steps + own_step(), 4, split_steps);
    Expressions values = on_tile({across, along});
    values.bind(loops_[square.side], std::move(lines));
    values.bind(form_.k, std::move(steps));
    return values;
  }

  void load(Square& square, const Value& turn) const {
    Expressions values = on(square, turn);
    const std::vector<bool> is_used = used_by(nest_, {form_.factors[square.side]});
    for (ExprId id = 0; id < std::ssize(is_used); ++id) {
      if (!is_used[id] || nest_.code[id].op != Op::read) continue;
      values.write({id});
      const auto [held, is_new] = square.reads.emplace(id, values.tile(id));
      for (size_t i = 0; i < held->second.values.size(); ++i) {
        Value& variable = held->second.values[i];
        is_new ? void(variable = b_.variable(variable->type, variable, "held"))
               : b_.assign(variable, values.tile(id).values[i]);
      }
    }
  }

  void store(const Matrices& m, const Square& square, const Value& turn) const {
    Expressions values = on(square, turn);
    for (const auto& [id, tile] : square.reads) values.tile(id) = tile;
    const int side = square.side;
    const Value stage = stage_at(turn);
    b_.when(2 * sizes_[side] < b_.kernel().threads ? thread() < 2 * sizes_[side] : truth(true), [&] {
      values.write({form_.factors[side]});
      for (int row = 0; row < 4; ++row)
        store_parts(m, {part_of(side, 0, stage), part_of(side, 1, stage)}, values.tile(form_.factors[side]),
                    row, square.line + row, turn * split_steps + own_step());
    });
  }

  void store_parts(const Matrices& m, const std::array<SharedMatrix, 2>& parts, const Tile& square, int row,
                   const Value& line, const Value& first_step) const {
    std::array<Values, 2> values;
    for (int i = 0; i < 4; ++i) {
      const Value is_inside = depth() % split_steps == 0 ? truth(true) : first_step + i < b_.size(depth());
      const Value whole =
          b_.let(Scalar::float32, choose(is_inside, square.at({row, i, 0}), literal({}, Scalar::float32)));
      values[0].push_back(m.apply(Intrinsic::to_tf32, Scalar::float32, {whole}));
      values[1].push_back(m.apply(Intrinsic::to_tf32, Scalar::float32, {b_.let(whole - values[0].back())}));
    }
    for (const int part : {0, 1})
      b_.store(m.memory(float32), (parts[part].start + parts[part].offset(line, own_step())) >> 2,
               values[part]);
  }

  // Tensor cores round their sums towards zero, so they add only the steps of one stage, the small parts
  // first.
  void multiply_split(const Matrices& m, const Tile& totals) const {
    const Value turns = b_.size(ceil_div(depth(), split_steps));
    std::vector<Square> squares = own_squares();
    const auto advance = [&](const Value& turn) {
      for (const Square& square : squares) store(m, square, turn);
      m.show_stores();
      for (Square& square : squares) load(square, b_.index(least(turn + 1, turns - 1)));
    };
    for (Square& square : squares) load(square, 0);
    advance(0);
    b_.loop(turns, 1, [&](const Value& turn) {
      b_.barrier();
      const Tile sums = m.totals(sizes_[1]);
      const Value stage = stage_at(turn);
      const auto product = [&](int left, int right, bool adds) {
        return Matrices::Product{sums, part_of(0, left, stage).from(m.group() * group_rows),
                                 part_of(1, right, stage), split_steps, adds};
      };
      m.multiply({product(1, 0, false), product(0, 1, true), product(0, 0, true)});
      b_.when(turn + 1 < turns, [&] { advance(turn + 1); });
      m.await_products({sums});
      merge(b_, {Op::add, float32, totals.values}, sums.values);
    });
  }

  // A lane gets 4 rows, 4 apart, of 8 columns.
  Tile turned(const Matrices& m, const Tile& totals, int first) const {
    const Buffer memory = m.memory(float32);
    const Value own = b_.index(reduction_bytes / 4 + (thread() >> 5) * (16 * turned_pitch));
    const Value to = b_.index(own + field(thread(), 4, 8) * turned_pitch +
                              field(thread(), 2, 2) * turned_apart + field(thread(), 1, 2) * 2);
    b_.barrier(Barrier::warp);
    for (const Point& point : points_within({2, turned_columns / 8, 1})) {
      const int column = first / 4 + 2 * point[1];
      b_.store(memory, to + (point[0] * 8 * turned_pitch + point[1] * 4),
               {totals.at({point[0], column, 0}), totals.at({point[0], column + 1, 0})});
    }
    b_.barrier(Barrier::warp);
    Tile tile{{4, 8, 1}};
    const Value from = b_.index(own + field(thread(), 8, 4) * turned_pitch + field(thread(), 1, 8) * 4);
    for (int i = 0; i < 8; ++i) {
      for (const Value& value : b_.load(memory, from + (i / 2 * 4 * turned_pitch + i % 2 * turned_apart), 4))
        tile.values.push_back(value);
    }
    return tile;
  }

  // The parts of an infinity give NaN, so whatever is not finite is summed again in the plain way.
  void mend(Tile& totals, Expressions values) const {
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

  void finish(Tile totals, int first) const {
    const int64_t height = nest_.extents[form_.m], width = nest_.extents[form_.n];
    const Value row = b_.index(first_[0] + (thread() >> 5) * 16 + field(thread(), 8, 4)),
                column = b_.index(first_[1] + first + field(thread(), 1, 8) * 8);
    const auto has_row = [&](int step) {
      return height % sizes_[0] == 0 ? truth(true) : row + 4 * step < b_.size(height);
    };
    const auto has_column = [&](int step) {
      return width % sizes_[1] == 0 ? truth(true) : column + step < b_.size(width);
    };
    auto [along, columns] = steps_from(form_.n, column, 8, sizes_[1]);
    Expressions values = on_tile({Tiled{.loop = form_.m, .steps = 4, .run = 1}, along});
    Values rows;
    for (int step = 0; step < 4; ++step)
      rows.push_back(
          b_.index(height % sizes_[0] == 0 ? row + 4 * step : least(row + 4 * step, b_.size(height) - 1)));
    values.bind(form_.m, rows);
    values.bind(form_.n, std::move(columns));
    if (form_.is_split) mend(totals, values);
    values.tile(form_.sum) = totals;

    const Shape strides = row_major_strides(nest_.domain());
    Value origin = column;
    for (size_t axis = 0; axis < batch_.size(); ++axis)
      origin = origin + batch_[axis] * b_.size(strides[form_.batch[axis]]);
    std::vector<Output> outputs;
    for (size_t i = 0; i < nest_.results.size(); ++i)
      outputs.push_back({nest_.results[i], output_of(b_, stage_, nodes_[0].outputs[i])});
    TileLayout layout{
        .steps = totals.steps,
        .run_axis = 1,
        .run = along.divides ? 8 : 1,
        .address =
            [&](const Point& point) {
              return origin + rows[point[0]] * b_.size(strides[form_.m]) + point[1];
            },
        .is_inside = [&](const Point& point) { return has_row(point[0]) && has_column(point[1]); }};
    write_epilogue(b_, values, outputs, layout);

    layout.steps[0] = 1;
    layout.address = [&](const Point& point) {
      return first_[0] / sizes_[0] * b_.size(width) + column + point[1];
    };
    layout.is_inside = [&](const Point& point) { return thread() < 8 && has_column(point[1]); };
    for (const Node& node : std::span(nodes_).subspan(1)) {
      const Tile& terms = values.tile(
          nest_.results[std::ranges::find(nodes_[0].outputs, node.inputs[0]) - nodes_[0].outputs.begin()]);
      const Totals sums = start_totals(b_, Op::add, float32, 8);
      for (const Point& point : points_within(totals.steps))
        b_.assign(sums.values[point[1]], sums.values[point[1]] + choose(has_row(point[0]), terms.at(point),
                                                                        literal({}, Scalar::float32)));
      b_.add({Reduce{.totals = sums, .apart = 8, .count = b_.kernel().threads / 8, .only_first = true}});
      store_tile(b_, {{1, 8, 1}, sums.values}, output_of(b_, stage_, node.outputs[0]), layout);
    }
  }

  KernelBuilder& b_;
  const compiler::Stage& stage_;
  const Target& target_;
  const calls::Tiles& tiles_;
  const std::vector<Node>& nodes_;
  const Nest& nest_;
  ProductForm form_;
  std::array<int, 2> sizes_, loops_;  // of the rows and of the columns
  Shape grid_;
  int stages_ = 0;
  std::vector<Buffer> inputs_;
  Values batch_;
  std::array<Value, 2> first_;
};

}  // namespace

int64_t product_bytes(const ProductForm& form, const calls::Tiles& tiles) {
  return std::max((form.is_split ? 2 : 3) * stage_bytes(form, tiles),
                  reduction_bytes + tiles.rows * turned_pitch * 4);
}

std::unique_ptr<Strategy> plan_tile_product(KernelBuilder& b, const compiler::Stage& stage,
                                            const Target& target) {
  return std::make_unique<ProductStrategy>(b, stage, target);
}

}  // namespace weft::gpu
