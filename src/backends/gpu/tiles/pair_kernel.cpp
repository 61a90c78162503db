// For each tile of columns: the products, the tables, and what those add to the sinks. Meanwhile the next
// tile's factors are fetched. Tiles that a mask hides are skipped, and those that it spares skip the mask.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "backends/gpu/kernel/epilogue.hpp"
#include "backends/gpu/kernel/totals.hpp"
#include "backends/gpu/tiles/pair_tables.hpp"
#include "backends/gpu/tiles/strategies.hpp"
#include "core/check.hpp"

namespace weft::gpu {
namespace {

using namespace ir;

PairsPlan fitting_plan(const PairsForm& form, const Target& target) {
  const std::optional<PairsPlan> plan = plan_pairs(form, target);
  expect(plan.has_value(), "a table is streamed only where it fits");
  return plan.value_or(PairsPlan{});
}

class PairStrategy final : public Strategy {
 public:
  PairStrategy(KernelBuilder& b, const compiler::Stage& stage, const Target& target)
      : b_(b),
        stage_(stage),
        target_(target),
        form_(*stage.operation->call()->definition),
        plan_(fitting_plan(form_, target)),
        masks_(masks_of(form_)) {
    for (const PairsForm::Product& product : form_.products) {
      held_.push_back(product.of_rows.tile(group_rows));
      held_.back().start = std::exchange(held_bytes_, held_bytes_ + held_.back().bytes());
    }
    for (const Factor& factor : form_.streamed) {
      streamed_.push_back(factor.tile(plan_.columns));
      streamed_.back().start = std::exchange(stage_bytes_, stage_bytes_ + streamed_.back().bytes());
    }
    stage_bytes_ += column_value_bytes;
  }

  int64_t blocks() const override { return plan_.blocks; }

  void build(const Value& block) override {
    Kernel& kernel = b_.kernel();
    kernel.threads = group_threads;
    kernel.blocks_at_once = plan_.blocks_at_once;
    kernel.choices.push_back(fmt::format("pairs on tensor cores, {} columns at a time, with {} masks",
                                         plan_.columns, masks_.size()));
    const Matrices m(b_, target_, held_bytes_ + pair_stages * stage_bytes_);
    locate(m, block);
    for (size_t i = 0; i < held_.size(); ++i)
      fetch(m, held_[i], form_.products[i].of_rows, first_row_, form_.rows);
    start_steps(m);

    const Interval tiles = seen_tiles();
    const Value stage = b_.variable(Scalar::index, held_bytes_, "stage");
    fetch_columns(m, b_.index(tiles.low * plan_.columns), stage, truth(true))();
    b_.loop(b_.index(tiles.high - tiles.low + 1), 1, [&](const Value& turn) {
      const Value tile = b_.index(tiles.low + turn);
      const Value next = b_.index(
          choose(stage == held_bytes_ + (pair_stages - 1) * stage_bytes_, held_bytes_, stage + stage_bytes_));
      m.await_fetches();
      const auto finish_fetch =
          fetch_columns(m, b_.index((tile + 1) * plan_.columns), next, tile < tiles.high);
      add_tile(m, b_.index(tile * plan_.columns), stage);
      finish_fetch();
      b_.assign(stage, next);
    });
    b_.add({Intrinsic{Intrinsic::await_copies}});
    store_sinks(m);
  }

 private:
  void locate(const Matrices& m, const Value& block) {
    const Value across = b_.size(ceil_div(form_.rows, group_rows));
    first_row_ = b_.index(block % across * group_rows);
    place_.rows = m.rows(form_.row_loop(), first_row_, form_.rows, form_.rows % group_rows == 0);
    place_.batch = indices_in(b_, block / across, form_.batch);
  }

  void start_steps(const Matrices& m) {
    int64_t used = 0;
    for (size_t i = 0; i < form_.steps.size(); ++i) {
      const PairsForm::Step& step = form_.steps[i];
      if (step.is_table()) {
        tables_.try_emplace(i, b_, form_, stage_, i, place_, plan_.columns, used);
      } else if (step.factor >= 0) {
        totals_[i] = m.totals(static_cast<int>(round_up(form_.streamed[step.factor].depth, 16)));
      } else {
        totals_[i] = {{2, 1, 1}, start_totals(b_, step.combine(), float32, 2).values};
      }
    }
  }

  std::vector<Tile> running_products() const {
    std::vector<Tile> found;
    for (const auto& [step, tile] : totals_) {
      if (form_.steps[step].factor >= 0) found.push_back(tile);
    }
    return found;
  }

  void fetch(const Matrices& m, const SharedMatrix& to, const Factor& factor, const Value& first,
             int64_t extent) const {
    m.fetch(to, factor.source(b_, stage_, to, place_.batch, {first, extent}, {0, factor.depth}));
  }

  SharedMatrix streamed(int factor, const Value& stage) const {
    SharedMatrix matrix = streamed_[factor];
    matrix.start = stage + matrix.start;
    return matrix;
  }

  Value column_values(const Value& stage) const { return stage + (stage_bytes_ - column_value_bytes); }

  // Gives what must follow before the next barrier.
  std::function<void()> fetch_columns(const Matrices& m, const Value& first, const Value& stage,
                                      const Value& is_wanted) const {
    b_.when(is_wanted, [&] {
      for (int i = 0; i < std::ssize(streamed_); ++i)
        fetch(m, streamed(i, stage), form_.streamed[i], first, form_.columns);
    });
    m.end_fetches();
    std::vector<std::function<void(const Matrices&, const Value&)>> stores;
    for (const auto& [step, table] : tables_) stores.push_back(table.load_columns(first));
    return [&m, stores, start = column_values(stage)] {
      for (const auto& store : stores) store(m, start);
    };
  }

  // Of being hidden, for the tile that starts at that column.
  Verdict hiding(const Value& first_column) const {
    Value shows = truth(true), is_plain = truth(true);
    for (const PairMask& mask : masks_) {
      const Verdict found = verdict_on(b_, form_, mask, tables_.at(mask.step).of_rows(),
                                       {first_row_, first_row_ + (group_rows - 1)},
                                       {first_column, first_column + (plan_.columns - 1)});
      shows = shows && !(mask.hides ? found.always : found.never);
      is_plain = is_plain && (mask.hides ? found.never : found.always);
    }
    return {masks_.empty() ? truth(false) : !shows, is_plain};
  }

  // The first and the last that the block's rows see. Each lane of a warp tries some.
  Interval seen_tiles() const {
    const int64_t count = ceil_div(form_.columns, plan_.columns);
    const Value last = b_.size(count) - 1;
    if (masks_.empty()) return {0, last};
    const Totals low{Op::min, int32, {b_.variable(Scalar::int32, last, "first")}},
        high{Op::max, int32, {b_.variable(Scalar::int32, -1, "last")}};
    b_.loop(b_.size(ceil_div(count, warp_threads)), 1, [&](const Value& turn) {
      const Value tile =
          b_.let(Scalar::int32, least(turn * warp_threads + field(thread(), 1, warp_threads), last));
      b_.when(!hiding(tile * plan_.columns).always, [&] {
        merge(b_, low, {tile});
        merge(b_, high, {tile});
      });
    });
    for (const Totals& totals : {low, high}) b_.add({Reduce{.totals = totals, .count = warp_threads}});
    const auto shared = [&](const Totals& totals) {
      Value found = b_.variable(Scalar::int32, 0, "r");
      b_.add({Intrinsic{Intrinsic::uniform, {found}, totals.values}});
      return found;
    };
    return {shared(low), shared(high)};
  }

  void add_tile(const Matrices& m, const Value& first, const Value& stage) {
    const Verdict hidden = hiding(first);
    const Value is_seen = hidden.always.known() ? truth(true) : !hidden.always;
    const bool is_ragged = form_.columns % plan_.columns != 0;
    const Value is_plain =
        hidden.never && (is_ragged ? first + (plan_.columns - 1) < b_.size(form_.columns) : truth(true));
    b_.when(is_seen, [&] {
      const FragmentAxis columns =
          m.columns(form_.column_loop(), first, plan_.columns, form_.columns, !is_ragged);
      const Fragments products = multiply_factors(m, stage, columns);
      std::map<size_t, Values> weights;
      for (const auto& [step, tile] : totals_) {
        for (int i = 0; i < plan_.columns / 4 && form_.steps[step].factor >= 0; ++i)
          weights[step].push_back(b_.variable(Scalar::uint32, 0, "weight"));
      }
      b_.when(
          is_plain,
          [&] {
            run_steps(m, products, m.columns(form_.column_loop(), first, plan_.columns, form_.columns, true),
                      stage, true, weights);
          },
          [&] { run_steps(m, products, columns, stage, false, weights); });
      std::vector<Matrices::Product> sums;
      for (const auto& [step, pairs] : weights)
        sums.push_back(
            {totals_.at(step), pairs, streamed(form_.steps[step].factor, stage).turned(), plan_.columns});
      if (!sums.empty()) m.multiply(sums);
      if (!sums.empty()) m.await_products(running_products());
    });
  }

  Fragments multiply_factors(const Matrices& m, const Value& stage, const FragmentAxis& columns) {
    Fragments found;
    std::vector<Matrices::Product> products;
    std::vector<Tile> done;
    for (size_t i = 0; i < held_.size(); ++i) {
      const PairsForm::Product& product = form_.products[i];
      done.push_back(found[product.value] = m.totals(plan_.columns));
      products.push_back({done.back(), held_[i], streamed(product.of_columns, stage),
                          static_cast<int>(product.of_rows.depth), false});
    }
    m.multiply(products);
    for (auto& [step, table] : tables_) table.load_pairs(columns);
    m.await_products(done);
    return found;
  }

  void run_steps(const Matrices& m, Fragments fragments, const FragmentAxis& columns, const Value& stage,
                 bool is_plain, const std::map<size_t, Values>& weights) {
    const bool is_ragged = !is_plain && form_.columns % plan_.columns != 0;
    for (size_t i = 0; i < form_.steps.size(); ++i) {
      const PairsForm::Step& step = form_.steps[i];
      if (step.is_table()) {
        Expressions values =
            tables_.at(i).on_tile(m, columns, column_values(stage),
                                  is_plain ? std::span<const PairMask>(masks_) : std::span<const PairMask>());
        read_fragments(*step.node, fragments, values);
        values.write(step.nest().results);
        for (size_t k = 0; k < step.node->outputs.size(); ++k) {
          const ValueId value = step.node->outputs[k];
          fragments[value] = values.tile(step.nest().results[k]);
          if (form_.is_output(value))
            store_tile(b_, fragments[value], output_of(b_, stage_, value),
                       layout_of(step, columns, form_.column_loop(), is_ragged));
        }
        continue;
      }
      Tile terms{{2, columns.tiled.steps, 1}};
      const Value nothing = literal(identity(step.combine(), float32), Scalar::float32);
      for (const Point& point : points_within(terms.steps)) {
        const Value& term = fragments.at(step.term).at(point);
        terms.values.push_back(
            is_ragged ? b_.let(choose(columns.indices[point[1]] < b_.size(form_.columns), term, nothing))
                      : term);
      }
      if (step.is_peak) {
        fragments[step.node->outputs[0]] = raise_peak(totals_.at(i), terms);
      } else if (step.factor < 0) {
        add_rows({step.combine(), float32, totals_.at(i).values}, terms);
      } else {
        const Values pairs = m.paired(terms, form_.dtype);
        for (size_t k = 0; k < pairs.size(); ++k) b_.assign(weights.at(i)[k], pairs[k]);
      }
    }
  }

  void add_rows(const Totals& totals, const Tile& terms) const {
    for (int column = 0; column < terms.steps[1]; ++column)
      merge(b_, totals, {terms.at({0, column, 0}), terms.at({1, column, 0})});
  }

  // Scales the sums that follow it. Gives the peak for this tile's terms, which is 0 while a row has seen
  // nothing.
  Tile raise_peak(const Tile& peak, const Tile& scores) const {
    const Values before{b_.let(peak.values[0]), b_.let(peak.values[1])};
    const Totals totals{Op::max, float32, peak.values};
    add_rows(totals, scores);
    b_.add({Reduce{.totals = totals, .count = 4}});
    Tile shift{peak.steps};
    const auto real = [](double number) { return literal(real_number(number), Scalar::float32); };
    for (int row = 0; row < 2; ++row) {
      const Value& now = peak.values[row];
      shift.values.push_back(b_.let(choose(now == real(-HUGE_VAL), real(0), now)));
      const Value factor = b_.let(
          in_form(Expression::Form::rough_exp, choose(before[row] == now, real(0), before[row] - now)));
      for (const auto& [step, tile] : totals_) {
        for (int column = 0; column < tile.steps[1] && form_.steps[step].follows_peak; ++column)
          b_.assign(tile.at({row, column, 0}), tile.at({row, column, 0}) * factor);
      }
    }
    return shift;
  }

  // Of a step's results. `last_loop` is that of the columns, which lie last, or else -1.
  TileLayout layout_of(const PairsForm::Step& step, const FragmentAxis& columns, int last_loop,
                       bool is_ragged) const {
    const Shape strides = row_major_strides(step.nest().domain());
    Value origin = 0;
    for (size_t axis = 0; axis < form_.batch.size(); ++axis)
      origin = origin + place_.batch[axis] * b_.size(strides[step.loops[axis]]);
    const int64_t width = last_loop < 0 ? 1 : step.nest().extents[last_loop];
    const Value apart = b_.size(strides[step.loops.back()]), rows = b_.size(form_.rows), end = b_.size(width);
    return {
        .steps = {2, columns.tiled.steps, 1},
        .run_axis = 1,
        .run = width % 2 == 0 ? 2 : 1,
        .address =
            [this, origin, apart, columns](const Point& point) {
              return origin + place_.rows.indices[point[0]] * apart + columns.indices[point[1]];
            },
        .is_inside =
            [=, this](const Point& point) {
              return (form_.rows % group_rows == 0 ? truth(true) : place_.rows.indices[point[0]] < rows) &&
                     (is_ragged ? columns.indices[point[1]] < end : truth(true));
            }};
  }

  void store_sinks(const Matrices& m) const {
    Fragments results;
    for (const auto& [i, totals] : totals_) {
      const PairsForm::Step& step = form_.steps[i];
      const Nest& nest = step.nest();
      // One of the four threads that share a row stores its total.
      FragmentAxis columns{.indices = {field(thread(), 1, 4)}};
      bool is_ragged = true;
      if (step.factor >= 0) {
        is_ragged = nest.extents[step.width_loop] % 16 != 0;
        columns =
            m.columns(step.width_loop, 0, 4 * totals.steps[1], nest.extents[step.width_loop], !is_ragged);
      } else if (!step.is_peak) {
        b_.add({Reduce{.totals = {step.combine(), float32, totals.values}, .count = 4}});
      }
      const std::vector<Buffer> inputs = buffers_of(b_, stage_, *step.node);
      Expressions values(b_, nest, inputs,
                         {Tiled{.loop = step.loops.back(), .steps = 2, .run = 1}, columns.tiled});
      for (size_t axis = 0; axis < form_.batch.size(); ++axis)
        values.bind(step.loops[axis], {place_.batch[axis]});
      values.bind(step.loops.back(), place_.rows.clamped);
      if (step.factor >= 0) values.bind(step.width_loop, columns.clamped);
      values.tile(step.reduction) = totals;
      read_fragments(*step.node, results, values);
      write_epilogue(b_, values, {{nest.results[0], output_of(b_, stage_, step.node->outputs[0])}},
                     layout_of(step, columns, step.width_loop, is_ragged));
      results[step.node->outputs[0]] = values.tile(nest.results[0]);
    }
  }

  KernelBuilder& b_;
  const compiler::Stage& stage_;
  const Target& target_;
  PairsForm form_;
  PairsPlan plan_;
  std::vector<PairMask> masks_;
  std::vector<SharedMatrix> held_, streamed_;  // the latter from the start of a stage
  int64_t held_bytes_ = 0, stage_bytes_ = 0;
  Value first_row_;
  PairPlace place_;
  std::map<size_t, PairTable> tables_;  // by their steps
  std::map<size_t, Tile> totals_;
};

}  // namespace

std::unique_ptr<Strategy> plan_streamed_pairs(KernelBuilder& b, const compiler::Stage& stage,
                                              const Target& target) {
  return std::make_unique<PairStrategy>(b, stage, target);
}

}  // namespace weft::gpu
