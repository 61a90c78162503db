#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "backends/gpu/kernel/epilogue.hpp"
#include "backends/gpu/kernel/totals.hpp"
#include "backends/gpu/tiles/columns.hpp"
#include "backends/gpu/tiles/rows.hpp"
#include "backends/gpu/tiles/strategies.hpp"

namespace weft::gpu {
namespace {

using namespace ir;

class RowNetworkStrategy final : public Strategy {
 public:
  RowNetworkStrategy(KernelBuilder& b, const compiler::Stage& stage, const Target& target)
      : b_(b),
        stage_(stage),
        target_(target),
        graph_(*stage.operation->call()->definition),
        plan_(plan_rows(graph_, target).value_or(RowsPlan{})),
        part_(stage.operation->call_to<calls::Tiles>()->rows),
        parts_(ceil_div(plan_.rows, part_)) {}

  int64_t blocks() const override { return ceil_div(parts_, plan_.groups); }

  void build(const Value& block) override {
    Kernel& kernel = b_.kernel();
    kernel.threads = plan_.groups * group_threads;
    kernel.blocks_at_once = plan_.blocks_at_once;
    kernel.choices.push_back(fmt::format("rows on tensor cores, through {} nests and {} matrices of weights",
                                         plan_.steps.size(), plan_.weights.size()));
    const Matrices m(b_, target_, plan_.common_bytes + plan_.groups * plan_.group_bytes);
    own_part_ = b_.index(block * plan_.groups + m.group());
    own_start_ = b_.index(plan_.common_bytes + m.group() * plan_.group_bytes);
    for (const auto& [factor, count, matrix] : plan_.weights)
      m.fetch(matrix, factor.source(b_, stage_, matrix, {}, {0, count}, {0, factor.depth}));
    m.end_fetches();
    b_.store(m.memory(plan_.dtype), plan_.ones_start / 2 + thread() * 4,
             Values(4, literal(real_number(1), Scalar::float32)), thread() < group_threads);
    for (const RowsPlan::Step& step : plan_.steps) start_sum(m, step);
    m.await_fetches();

    b_.loop(b_.size(part_ / group_rows), 1, [&](const Value& turn) {
      first_row_ = b_.index(own_part_ * b_.size(part_) + turn * group_rows);
      rows_ = m.rows(0, first_row_, plan_.rows, !is_ragged());
      for (const RowsPlan::Step& step : plan_.steps) run(m, step);
      await_sums(m);
      if (std::ranges::any_of(plan_.steps, &RowsPlan::Step::synchronises)) b_.barrier();
    });
    b_.barrier();
    for (const RowsPlan::Step& step : plan_.steps) store_sum(m, step);
  }

 private:
  using Step = RowsPlan::Step;

  bool is_ragged() const { return plan_.rows % (part_ * plan_.groups) != 0; }
  Value has_row(int step) const {
    return is_ragged() ? rows_.indices[step] < b_.size(plan_.rows) : truth(true);
  }
  static Value has_column(const FragmentAxis& columns, int step, int64_t width) {
    const int first = step / 2 * 8 + step % 2;
    return first + 6 < width || first >= width ? truth(first < width) : columns.indices[step] < width;
  }
  FragmentAxis columns_of(const Matrices& m, int loop, int64_t width) const {
    return m.columns(loop, 0, static_cast<int>(round_up(width, 16)), width, width % 16 == 0);
  }
  SharedMatrix copy_of(ValueId value) const {
    const RowsPlan::Row& row = plan_.values.at(value);
    return {plan_.dtype, group_rows, row.columns(), false, own_start_ + row.start};
  }

  // The widths that give a sum's rows and its columns.
  static std::array<int64_t, 2> sides_of(const Step& step) {
    const Shape& shape = step.node->operation->outputs[0].shape;
    return shape.size() == 2 ? std::array<int64_t, 2>{shape[1], 1}
                             : std::array{shape[step.turns ? 2 : 1], shape[step.turns ? 1 : 2]};
  }

  void start_sum(const Matrices& m, const Step& step) {
    if (step.kind != Step::column_sum && step.kind != Step::outer_sum) return;
    const auto [height, width] = sides_of(step);
    if (step.kind == Step::column_sum) {
      const int count = height == 1 ? 1 : static_cast<int>(round_up(height, 8) / 4);
      return sums_[&step].push_back({{1, count, 1}, start_totals(b_, Op::add, float32, count).values});
    }
    for (int64_t first = 0; first < height; first += group_rows)
      sums_[&step].push_back(m.totals(static_cast<int>(round_up(width, 8))));
  }

  void await_sums(const Matrices& m, std::vector<Tile> others = {}) {
    std::ranges::move(std::exchange(running_, {}), std::back_inserter(others));
    if (!others.empty()) m.await_products(others);
  }

  void run(const Matrices& m, const Step& step) {
    if (step.kind == Step::outer_sum) return add_outer_sum(m, step);
    if (step.kind != Step::column_sum) return keep(m, step.node->outputs[0], evaluate(m, step));
    const Tile terms = fragment(m, step.reads[0], step);
    const Tile& sums = sums_.at(&step)[0];
    for (const Point& point : points_within({2, sums.steps[1], 1}))
      b_.assign(sums.at(point),
                sums.at(point) + choose(has_row(point[0]), terms.at(point), literal({}, Scalar::float32)));
  }

  void add_outer_sum(const Matrices& m, const Step& step) {
    if (step.synchronises) {
      await_sums(m);
      m.await_fetches();
    }
    const SharedMatrix left = copy_of(step.reads[step.turns ? 1 : 0]).turned();
    const SharedMatrix right = step.reads.size() == 1
                                   ? SharedMatrix{plan_.dtype, 8, group_rows, false, plan_.ones_start}
                                   : copy_of(step.reads[step.turns ? 0 : 1]).turned();
    std::vector<Matrices::Product> products;
    for (const Tile& totals : sums_.at(&step)) {
      products.push_back({totals, left.from(std::ssize(products) * group_rows), right, group_rows});
      running_.push_back(totals);
    }
    m.multiply(products);
  }

  Values pairs_of(const Matrices& m, ValueId value, const Step& reader) const {
    return plan_.values.at(value).is_reloaded(reader) ? m.load_pairs(copy_of(value)) : pairs_.at(value);
  }

  // What only one nest reads need not be rounded.
  Tile fragment(const Matrices& m, ValueId value, const Step& reader) const {
    return fragments_.contains(value) ? fragments_.at(value)
                                      : m.unpaired(pairs_of(m, value, reader), plan_.dtype);
  }

  Tile evaluate(const Matrices& m, const Step& step) {
    const Nest& nest = *step.node->operation->nest();
    const bool is_wide = nest.rank == 2 || step.kind == Step::reduction;
    const FragmentAxis columns = is_wide ? columns_of(m, 1, nest.extents[1]) : FragmentAxis{};
    const std::vector<Buffer> inputs = buffers_of(b_, stage_, *step.node);
    Expressions values(b_, nest, inputs, {rows_.tiled, columns.tiled});
    if (is_half(step.node->operation->outputs[0].dtype)) values.serve_tensor_cores();
    values.bind(0, rows_.clamped);
    if (is_wide) values.bind(1, columns.clamped);
    const ExprId sum = step.kind == Step::map ? no_expr : outer_reductions(nest)[0];
    const ExprId term = sum == no_expr ? no_expr : nest.code[sum].args[0];
    if (step.kind == Step::layer) {
      const Read& left = nest.read_at(nest.code[term].args[0]);
      const SharedMatrix& weights = plan_.weights[step.weights].matrix;
      const Tile totals = m.totals(4 * columns.tiled.steps);
      m.multiply({{totals, pairs_of(m, step.node->inputs[left.input], step),
                   step.turns ? weights.turned() : weights, static_cast<int>(nest.extents[2]), false}});
      await_sums(m, {totals});
      values.tile(sum) = totals;
    }
    const std::vector<bool> is_outside = outside_reductions(nest);
    for (ExprId id = 0; id < std::ssize(nest.code); ++id) {
      const ValueId value =
          nest.code[id].op == Op::read ? step.node->inputs[nest.read_at(id).input] : no_value;
      if (!plan_.values.contains(value) || (!is_outside[id] && step.kind == Step::layer)) continue;
      const int64_t width = plan_.values.at(value).width;
      const ColumnRead read = column_read(nest, id, width).value_or(ColumnRead{});
      const Tile whole = fragment(m, value, step);
      values.tile(id) = read.moves
                            ? shifted_columns(b_, whole, width, read.shift, columns, nest.read_at(id).padded)
                            : one_column(b_, whole, width, read.shift);
    }
    if (step.kind == Step::reduction) {
      values.write({term});
      const Totals totals = start_totals(b_, nest.reduction_at(sum).combine, nest.code[sum].dtype, 2);
      for (int column = 0; column < columns.tiled.steps; ++column) {
        const Value is_inside = has_column(columns, column, nest.extents[1]);
        if (is_inside.known() != 0)
          b_.when(is_inside, [&] {
            merge(b_, totals, {values.at(term, {0, column, 0}), values.at(term, {1, column, 0})});
          });
      }
      b_.add({Reduce{.totals = totals, .count = 4}});
      values.tile(sum) = {{2, 1, 1}, totals.values};
    }
    values.write(nest.results);
    Tile result{{2, nest.rank == 2 ? columns.tiled.steps : 1, 1}};
    for (const Point& point : points_within(result.steps))
      result.values.push_back(values.at(nest.results[0], point));
    return result;
  }

  void keep(const Matrices& m, ValueId value, Tile result) {
    const RowsPlan::Row& row = plan_.values.at(value);
    const DType dtype = graph_.values[value].dtype;
    const bool is_output = std::ranges::count(graph_.outputs, value) > 0;
    const FragmentAxis columns =
        row.width == 1 ? FragmentAxis{.indices = {field(thread(), 1, 4)}} : columns_of(m, -1, row.width);
    if (is_output && (row.start < 0 || row.width % 8 != 0)) {
      store_tile(b_, result, output_of(b_, stage_, value),
                 {result.steps, 1, row.width % 2 == 0 ? 2 : 1,
                  [&](const Point& point) {
                    return rows_.indices[point[0]] * row.width + columns.indices[point[1]];
                  },
                  [&](const Point& point) {
                    return has_row(point[0]) && has_column(columns, point[1], row.width);
                  }});
    }
    const bool is_exact = row.readers == 1 && !is_output && row.start < 0;
    if (dtype != plan_.dtype || row.width == 1) {
      const Op rounding = dtype == float16 ? Op::round_float16 : Op::round_bfloat16;
      for (Value& each : result.values)
        each = is_half(dtype) ? b_.let(primitive(rounding, float32, float32, {each})) : each;
      fragments_[value] = result;
      return;
    }
    if (is_exact) fragments_[value] = result;
    // Products would take in what lies past the ends.
    for (const Point& point : points_within(result.steps)) {
      Value& each = result.values[result.place(point)];
      const Value is_inside =
          has_column(columns, point[1], row.width) && (row.is_shared ? has_row(point[0]) : truth(true));
      each = choose(is_inside, each, literal({}, Scalar::float32));
    }
    pairs_[value] = m.paired(result, dtype);
    if (row.start >= 0) m.store_pairs(copy_of(value), pairs_[value]);
    if (is_output && row.start >= 0 && row.width % 8 == 0) store_copy(m, value);
  }

  // Each warp moves its own rows, in whole lines.
  void store_copy(const Matrices& m, ValueId value) const {
    const SharedMatrix copy = copy_of(value);
    const int64_t width = plan_.values.at(value).width;
    for (const Point& point : points_within({4, static_cast<int>(ceil_div(width, 64)), 1})) {
      const Value line =
                      b_.index(field(thread(), warp_threads, 4) * 16 + field(thread(), 8, 4) + 4 * point[0]),
                  x = b_.index(field(thread(), 1, 8) * 8 + 64 * point[1]);
      b_.when(x < width && first_row_ + line < b_.size(plan_.rows), [&] {
        b_.store(output_of(b_, stage_, value), (first_row_ + line) * width + x,
                 b_.load(m.memory(plan_.dtype), (copy.start + copy.offset(line, x)) >> 1, 8));
      });
    }
    b_.barrier(Barrier::warp);
  }

  void store_sum(const Matrices& m, const Step& step) const {
    if (!sums_.contains(&step)) return;
    const auto [height, width] = sides_of(step);
    const Buffer to = output_of(b_, stage_, step.node->outputs[0]);
    const Value origin = b_.index(own_part_ * (height * width)), exists = own_part_ < b_.size(parts_);
    const std::vector<Tile>& all = sums_.at(&step);
    if (step.kind == Step::column_sum) {
      const FragmentAxis columns =
          height == 1 ? FragmentAxis{.indices = {field(thread(), 1, 4)}} : columns_of(m, -1, height);
      b_.add({Reduce{.totals = {Op::add, float32, all[0].values},
                     .apart = 4,
                     .count = group_threads / 4,
                     .only_first = true}});
      return store_tile(
          b_, all[0], to,
          {all[0].steps, 1, 1, [&](const Point& point) { return origin + columns.indices[point[1]]; },
           [&, height = height](const Point& point) {
             return exists && field(thread(), 4, 32) == 0 && columns.indices[point[1]] < height;
           }});
    }
    const FragmentAxis columns = columns_of(m, -1, width);
    for (int i = 0; i < std::ssize(all); ++i) {
      const FragmentAxis rows = m.rows(-1, i * group_rows, height, true);
      const std::array<int64_t, 2> strides{step.turns ? 1 : width, step.turns ? height : 1};
      store_tile(b_, all[i], to,
                 {all[i].steps, 1, !step.turns && width % 2 == 0 ? 2 : 1,
                  [&](const Point& point) {
                    return origin + rows.indices[point[0]] * strides[0] +
                           columns.indices[point[1]] * strides[1];
                  },
                  [&, height = height, width = width](const Point& point) {
                    return exists && rows.indices[point[0]] < height && has_column(columns, point[1], width);
                  }});
    }
  }

  KernelBuilder& b_;
  const compiler::Stage& stage_;
  const Target& target_;
  const Graph& graph_;
  RowsPlan plan_;
  int64_t part_, parts_;  // the rows of a warpgroup, and how many there are of those
  Value own_part_, own_start_, first_row_;
  FragmentAxis rows_;
  Fragments fragments_;
  std::map<ValueId, Values> pairs_;
  std::map<const Step*, std::vector<Tile>> sums_;
  std::vector<Tile> running_;  // the sums that products are still adding to
};

}  // namespace

std::unique_ptr<Strategy> plan_row_network(KernelBuilder& b, const compiler::Stage& stage,
                                           const Target& target) {
  return std::make_unique<RowNetworkStrategy>(b, stage, target);
}

}  // namespace weft::gpu
