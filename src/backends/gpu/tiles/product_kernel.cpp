// A block computes one tile of a product, from factors that pass through shared memory a few steps at a time.
#include <fmt/format.h>

#include <algorithm>

#include "backends/gpu/kernel/totals.hpp"
#include "backends/gpu/tiles/product_tile.hpp"
#include "backends/gpu/tiles/strategies.hpp"

namespace weft::gpu {
namespace {

using namespace ir;

// A stage has one line of each factor.
constexpr int half_steps = 64, computed_steps = 32;

int stages_of(const ProductForm& form) { return form.is_computed ? 2 : 3; }

int64_t stage_bytes(const ProductForm& form, int64_t rows, int64_t columns) {
  return (rows + columns) * (form.is_split() ? 256 : 128);
}

class ProductStrategy final : public Strategy {
 public:
  ProductStrategy(KernelBuilder& b, const compiler::Stage& stage, const Target& target)
      : b_(b), stage_(stage), target_(target), tile_(b, stage), form_(tile_.form()) {}

  int64_t blocks() const override { return tile_.count(); }

  void build(const Value& block) override {
    Kernel& kernel = b_.kernel();
    kernel.threads = tile_.threads();
    const int64_t bytes = product_bytes(form_, *stage_.operation->call_to<calls::Tiles>()),
                  registers = tile_.size(1) / (form_.is_split() ? 1 : 2) + (form_.is_computed ? 96 : 60);
    kernel.blocks_at_once = static_cast<int>(std::max<int64_t>(
        std::min(65536 / (registers * kernel.threads), target_.shared_bytes / (bytes + 1024)), 1));
    kernel.choices.push_back(fmt::format("a {}product on tensor cores, in tiles of {} by {}, with {} stages",
                                         form_.is_split() ? "split " : "", tile_.size(0), tile_.size(1),
                                         stages_of(form_)));
    const Matrices m(b_, target_, bytes);
    tile_.move_to(block);
    tile_.finish(m, false, [&] {
      Tile totals = m.totals(tile_.size(1));
      form_.is_computed ? multiply_computed(m, totals) : multiply_halves(m, totals);
      b_.barrier();
      return totals;
    });
  }

 private:
  Value stage_at(const Value& turn) const {
    return b_.index(turn % stages_of(form_) * stage_bytes(form_, tile_.size(0), tile_.size(1)));
  }

  void multiply_halves(const Matrices& m, const Tile& totals) const {
    const auto matrix = [&](int side, const Value& stage) {
      SharedMatrix found = tile_.factor(side).tile(tile_.size(side), half_steps);
      found.start = stage + side * tile_.size(0) * 128;
      return found;
    };
    const Value turns = b_.size(ceil_div(tile_.depth(), half_steps));
    const auto fetch = [&](const Value& turn) {
      b_.when(turn < turns, [&] {
        const Value stage = stage_at(turn);
        for (const int side : {0, 1}) {
          const SharedMatrix to = matrix(side, stage);
          m.fetch(to, tile_.factor(side).source(b_, stage_, to, tile_.batch(),
                                                {tile_.first(side), tile_.extent(side)},
                                                {turn * half_steps, tile_.depth()}));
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
                   static_cast<int>(std::min<int64_t>(tile_.depth(), half_steps))}});
      fetch(b_.index(turn + ahead));
      m.await_products({totals});
    });
  }

  SharedMatrix part_of(int side, int part, const Value& stage) const {
    return {form_.dtype, tile_.size(side), computed_steps, false,
            stage + (stage_bytes(form_, side * tile_.size(0), 0) + part * tile_.size(side) * 128)};
  }

  // A thread takes squares of 4 by 4. What it has loaded for one waits in variables for a turn.
  struct Square {
    int side;
    Value line, step;
    /// Neighbouring lanes have neighbouring lines, and not steps, since that is how the factor lies in
    /// memory.
    bool is_across;
    std::map<ExprId, Tile> reads;
  };

  std::vector<Square> own_squares() const {
    std::vector<Square> squares;
    const int lines = b_.kernel().threads / 2;
    for (const int side : {0, 1}) {
      const int count = std::min(lines, tile_.size(side)) / 4;
      const bool is_across = lies_across(side);
      const Value own =
          is_across ? field(thread(), 64, count / 8) * 8 + field(thread(), 1, 8) : field(thread(), 8, count);
      for (int first = 0; first < tile_.size(side); first += lines)
        squares.push_back(
            {side, b_.index(own * 4 + first), field(thread(), is_across ? 8 : 1, 8) * 4, is_across});
    }
    return squares;
  }

  bool lies_across(int side) const {
    const Nest& nest = tile_.nest();
    const std::vector<bool> is_used = used_by(nest, {form_.factors[side]});
    for (ExprId id = 0; id < std::ssize(is_used); ++id) {
      if (!is_used[id] || nest.code[id].op != Op::read) continue;
      const Shape strides = strided_address(nest, nest.read_at(id)).strides;
      if (strides[tile_.loop(side)] == 1 && strides[form_.k] != 0) return true;
    }
    return false;
  }

  // Its row r is the given one's row r xor `twist`.
  Tile twisted(const Tile& given, const Value& twist) const {
    Tile tile{{4, 4, 1}, Values(16)};
    for (const Point& point : points_within(tile.steps)) tile.values[tile.place(point)] = given.at(point);
    for (int bit = 1; bit < 4 && !twist.known(); bit *= 2) {
      const Tile before = tile;
      for (const Point& point : points_within(tile.steps)) {
        tile.values[tile.place(point)] =
            b_.let(Scalar::float32,
                   choose((twist & bit) != 0, before.at({point[0] ^ bit, point[1], 0}), before.at(point)));
      }
    }
    return tile;
  }

  Expressions on(const Square& square, const Value& turn) const {
    auto [across, lines] = tile_.steps_from(tile_.loop(square.side), tile_.first(square.side) + square.line,
                                            4, tile_.size(square.side));
    auto [along, steps] = tile_.steps_from(form_.k, turn * computed_steps + square.step, 4, computed_steps);
    Expressions values = tile_.expressions({across, along});
    values.bind(tile_.loop(square.side), std::move(lines));
    values.bind(form_.k, std::move(steps));
    return values;
  }

  void load(Square& square, const Value& turn) const {
    Expressions values = on(square, turn);
    const std::vector<bool> is_used = used_by(tile_.nest(), {form_.factors[square.side]});
    for (ExprId id = 0; id < std::ssize(is_used); ++id) {
      if (!is_used[id] || tile_.nest().code[id].op != Op::read) continue;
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
    b_.when(2 * tile_.size(side) < b_.kernel().threads ? thread() < 2 * tile_.size(side) : truth(true), [&] {
      values.write({form_.factors[side]});
      // Lanes whose lines are 8 apart would meet in a bank, so they store their rows in different orders.
      const Value twist = square.is_across ? field(thread(), 2, 4) : Value(0);
      const Tile rows = twisted(values.tile(form_.factors[side]), twist);
      for (int row = 0; row < 4; ++row) {
        const Value own = square.is_across ? primitive(Op::bit_xor, int32, int32, {twist, row}) : Value(row);
        store_parts(m, {part_of(side, 0, stage), part_of(side, 1, stage)}, form_.has_rest[side], rows, row,
                    square.line + own, square.step, turn);
      }
    });
  }

  void store_parts(const Matrices& m, const std::array<SharedMatrix, 2>& parts, bool has_rest,
                   const Tile& square, int row, const Value& line, const Value& step,
                   const Value& turn) const {
    const auto rounded = [&](const Value& x) { return is_half(form_.dtype) ? x : m.rounded_to_tf32(x); };
    std::array<Values, 2> values;
    for (int i = 0; i < 4; ++i) {
      const Value is_inside = tile_.depth() % computed_steps == 0
                                  ? truth(true)
                                  : turn * computed_steps + step + i < b_.size(tile_.depth());
      const Value whole =
          b_.let(Scalar::float32, choose(is_inside, square.at({row, i, 0}), literal({}, Scalar::float32)));
      values[0].push_back(rounded(whole));
      if (has_rest) values[1].push_back(rounded(b_.let(whole - values[0].back())));
    }
    for (int part = 0; part < (has_rest ? 2 : 1); ++part) {
      const Value byte = parts[part].start + parts[part].offset(line, step);
      b_.store(m.memory(form_.dtype), byte >> (is_half(form_.dtype) ? 1 : 2), values[part]);
    }
  }

  // Tensor cores round their sums towards zero, so of a split product they add only the steps of one stage,
  // the small parts first.
  void multiply_computed(const Matrices& m, const Tile& totals) const {
    const Value turns = b_.size(ceil_div(tile_.depth(), computed_steps));
    std::vector<Square> squares = own_squares();
    const auto advance = [&](const Value& turn) {
      for (const Square& square : squares) store(m, square, turn);
      for (Square& square : squares) load(square, b_.index(least(turn + 1, turns - 1)));
    };
    for (Square& square : squares) load(square, 0);
    advance(0);
    b_.loop(turns, 1, [&](const Value& turn) {
      m.show_stores();  // only now, since it also waits for the loads
      b_.barrier();
      // Two warpgroups take turns: one stores its share while the other multiplies.
      const Value is_early = tile_.threads() > group_threads ? m.group() == 1 : truth(false);
      if (!is_early.known()) b_.when(is_early && turn + 1 < turns, [&] { advance(turn + 1); });
      const Tile sums = form_.is_split() ? m.totals(tile_.size(1)) : totals;
      const Value stage = stage_at(turn);
      std::vector<Matrices::Product> products;
      const auto add = [&](int left, int right) {
        products.push_back({sums, part_of(0, left, stage).from(m.group() * group_rows),
                            part_of(1, right, stage), computed_steps,
                            !form_.is_split() || !products.empty()});
      };
      if (form_.has_rest[0]) add(1, 0);
      if (form_.has_rest[1]) add(0, 1);
      add(0, 0);
      m.multiply(products);
      b_.when(!is_early && turn + 1 < turns, [&] { advance(turn + 1); });
      m.await_products({sums});
      if (form_.is_split()) merge(b_, {Op::add, float32, totals.values}, sums.values);
    });
  }

  KernelBuilder& b_;
  const compiler::Stage& stage_;
  const Target& target_;
  ProductTile tile_;
  const ProductForm& form_;
};

}  // namespace

int64_t product_bytes(const ProductForm& form, const calls::Tiles& tiles) {
  return std::max(stages_of(form) * stage_bytes(form, tiles.rows, tiles.columns),
                  ProductTile::epilogue_bytes(2 * static_cast<int>(tiles.rows)));
}

std::unique_ptr<Strategy> plan_tile_product(KernelBuilder& b, const compiler::Stage& stage,
                                            const Target& target) {
  std::unique_ptr<Strategy> by_teams = plan_team_product(b, stage, target);
  return by_teams ? std::move(by_teams) : std::make_unique<ProductStrategy>(b, stage, target);
}

}  // namespace weft::gpu
