#include "ops/gathered.hpp"

#include <algorithm>
#include <cmath>

#include "compiler/passes/inline_producers.hpp"
#include "ir/analysis.hpp"
#include "ops/gather.hpp"
#include "ops/view.hpp"
#include "tensor/apply.hpp"
#include "tensor/trace.hpp"
#include "weft/ops.hpp"

namespace weft::detail {
namespace {

// Smaller slices are gathered sooner than their rows are sorted.
constexpr int64_t least_gathered_slice = 256;

/// A nest and what it reads.
struct Applied {
  ir::OperationPtr operation;
  Tensors inputs;

  const ir::Nest& nest() const { return *operation->nest(); }
  /// `indices` stand for its loops, and `replacement` for the expression `replaced`.
  ir::Expr copy(TensorNest& into, ir::Exprs indices, ir::ExprId id, ir::ExprId replaced = ir::no_expr,
                ir::Expr replacement = {}) const {
    const auto read = [&](const ir::Read& from, const ir::Exprs& subscripts) {
      return into.at(inputs[from.input], subscripts, {from.view, from.padded});
    };
    return ir::Copier(into, nest(), std::move(indices), read,
                      [&](ir::ExprId each) { return each == replaced ? replacement : ir::Expr{}; })(id);
  }
};

/// sum(depth: row[rows, depth] * matrix[choice[rows], depth, columns]), where each name is a set of loops.
struct ChosenProduct {
  ir::ExprId sum, row, matrix, choice;
  ir::LoopSet rows, columns, depth;
  int64_t choices;
};

std::optional<ChosenProduct> match_chosen(const ir::Nest& nest, int side) {
  const ir::ExprId sum = ir::outer_reductions(nest).at(0);
  const auto& factors = nest.code[nest.code[sum].args[0]].args;
  ChosenProduct found{sum, factors[1 - side], factors[side], ir::no_expr};
  const std::vector<bool> used = ir::used_by(nest, {found.matrix});
  for (ir::ExprId id = 0; id < std::ssize(used); ++id) {
    if (used[id] && nest.code[id].op == ir::Op::check_index) found.choice = id;
  }
  const std::optional<ir::Range> range =
      found.choice == ir::no_expr ? std::nullopt : ir::range_of(nest, found.choice);
  if (!range) return std::nullopt;
  // The loops that each expression depends on, other than through the choice.
  std::vector<ir::LoopSet> own(nest.code.size());
  for (ir::ExprId id = 0; id <= found.matrix; ++id) {
    if (nest.code[id].op == ir::Op::index) own[id] = ir::only_loop(nest.code[id].payload);
    if (id != found.choice)
      ir::for_each_argument(nest, id, [&](ir::ExprId argument) { own[id] |= own[argument]; });
  }
  const std::vector<ir::LoopSet> free = ir::free_loops(nest);
  found.depth = ir::loops_of(nest.reductions[0]);
  found.columns = own[found.matrix] & ~found.depth;
  found.rows = ir::domain_loops(nest) & ~found.columns;
  found.choices = range->high + 1;
  const bool is_product = found.columns != 0 && (own[found.matrix] & found.depth) == found.depth &&
                          (free[found.choice] & ~found.rows) == 0 && (free[found.row] & found.columns) == 0;
  return is_product ? std::optional(found) : std::nullopt;
}

class GroupedProduct {
 public:
  GroupedProduct(const Applied& whole, const ChosenProduct& product, DType factors, Placement placement)
      : whole_(whole),
        product_(product),
        factors_(factors),
        placement_(placement),
        rows_(count(product.rows)),
        depth_(count(product.depth)),
        columns_(count(product.columns)) {
    // Each choice wastes up to a tile of rows, and each tile's matrix costs about so many rows. A GPU copies
    // it.
    const double rows_for_copy = placement.device == Device() ? 24 : 64;
    const auto best = static_cast<int64_t>(
        std::sqrt(rows_for_copy * static_cast<double>(rows_) / static_cast<double>(product.choices)));
    tile_ = round_up(best + 1, best < 64 ? 8 : 16);
    tiles_ = (rows_ + product.choices * (tile_ - 1)) / tile_;
  }

  /// How many matrices it gathers.
  int64_t tiles() const { return tiles_; }

  Tensor run() const {
    const auto [slots, owners] = arrange(tabulate(product_.choice, {product_.rows}, int64));
    const Tensor rows = tabulate(product_.row, {product_.rows, product_.depth}, factors_);
    const Tensor tiled = scatter_rows("matmul", slots, rows, tiles_ * tile_);
    const bool by_columns = is_stored_by_columns();
    const std::vector<ir::LoopSet> axes{by_columns ? product_.columns : product_.depth,
                                        by_columns ? product_.depth : product_.columns};
    const Tensor matrices = gather_rows(tabulate(product_.matrix, axes, factors_, true), owners);

    const ir::Nest& old = whole_.nest();
    const Type& type = whole_.operation->outputs[0];
    TensorNest tile("matmul");
    const ir::Expr t = tile.loop(tiles_), i = tile.loop(tile_), j = tile.loop(columns_),
                   k = tile.loop(depth_);
    const ir::Expr term = tile.at(tiled, {t, i, k}, {Shape{tiles_, tile_, depth_}}) *
                          tile.at(matrices, {t, by_columns ? j : k, by_columns ? k : j});
    const DType dtype = old.results[0] == product_.sum ? type.dtype : term.dtype();
    const Tensor sums =
        tile.run({t, i, j}, tile.reduce(ir::Op::add, {k}, term), {dtype, {tiles_ * tile_, columns_}});

    TensorNest nest("matmul");
    const ir::Exprs domain = nest.loops(old.domain());
    const ir::Expr slot = nest.at(slots, {flat(nest, domain, product_.rows)});
    const ir::Expr sum = nest.at(sums, {slot, flat(nest, domain, product_.columns)});
    return nest.run(domain, whole_.copy(nest, domain, old.results[0], product_.sum, sum), type, placement_);
  }

 private:
  int64_t count(ir::LoopSet loops) const { return ir::points(whole_.nest(), loops); }

  ir::Expr flat(TensorNest& nest, const ir::Exprs& indices, ir::LoopSet loops) const {
    ir::Expr position = nest.integer(0);
    for (; loops != 0; loops &= loops - 1) {
      const int loop = std::countr_zero(loops);
      position = position * whole_.nest().extents[loop] + indices[loop];
    }
    return position;
  }

  // The copies keep the table's order, so that they need no transposing.
  bool is_stored_by_columns() const {
    const ir::Nest& nest = whole_.nest();
    const std::vector<bool> used = ir::used_by(nest, {product_.matrix});
    for (ir::ExprId id = 0; id < std::ssize(used); ++id) {
      if (!used[id] || nest.code[id].op != ir::Op::read) continue;
      if (ir::strided_address(nest, nest.read_at(id)).strides[nest.reductions[0].loops.back()] == 1)
        return true;
    }
    return false;
  }

  /// Stores an expression with an axis for each set of loops, and perhaps first one for the choices.
  Tensor tabulate(ir::ExprId id, const std::vector<ir::LoopSet>& axes, DType dtype,
                  bool by_choice = false) const {
    TensorNest nest("matmul");
    ir::Exprs indices(whole_.nest().extents.size()), domain;
    Shape shape;
    if (by_choice) domain.push_back(nest.loop(shape.emplace_back(product_.choices)));
    for (ir::LoopSet loops : axes) {
      shape.push_back(count(loops));
      for (; loops != 0; loops &= loops - 1) {
        const int loop = std::countr_zero(loops);
        domain.push_back(indices[loop] = nest.loop(whole_.nest().extents[loop]));
      }
    }
    const ir::Expr value =
        whole_.copy(nest, indices, id, by_choice ? product_.choice : ir::no_expr, domain[0]);
    return nest.run(domain, value, {dtype, shape}, placement_);
  }

  /// Each row's place among the tiles' rows, and each tile's choice.
  std::pair<Tensor, Tensor> arrange(const Tensor& chosen) const {
    const Tensor order = argsort(chosen), sorted = gather_rows(chosen, order);
    const Tensor choices = moved(arange(product_.choices), placement_);
    const Tensor starts = searchsorted(sorted, choices),
                 ends = searchsorted(sorted, choices, {.side = "right"});
    const Tensor tiles = floor_divide(ends - starts + (tile_ - 1), tile_), tile_ends = cumulative_sum(tiles);
    const Tensor owners = searchsorted(tile_ends, moved(arange(tiles_), placement_), {.side = "right"});
    return {argsort(order) + gather_rows((tile_ends - tiles) * tile_ - starts, chosen),
            minimum(owners, product_.choices - 1)};
  }

  const Applied& whole_;
  ChosenProduct product_;
  DType factors_;
  Placement placement_;
  int64_t rows_, depth_, columns_, tile_ = 0, tiles_ = 0;
};

bool is_sum_of_products(const ir::Nest& nest) {
  if (nest.reductions.size() != 1 || nest.reductions[0].combine != ir::Op::add) return false;
  const ir::Instruction& term = nest.code[nest.code[ir::outer_reductions(nest).at(0)].args[0]];
  return term.op == ir::Op::mul && is_floating(term.dtype);
}

// The narrowest type that holds both factors exactly.
DType type_of_factors(const ir::Operation& operation) {
  const ir::Nest& nest = *operation.nest();
  const ir::Instruction& term = nest.code[nest.code[ir::outer_reductions(nest).at(0)].args[0]];
  const auto type = [&](ir::ExprId id) {
    return nest.code[id].op == ir::Op::read ? operation.inputs[nest.read_at(id).input].dtype : term.dtype;
  };
  return type(term.args[0]) == type(term.args[1]) ? type(term.args[0]) : term.dtype;
}

class Gathered final : public Recipe {
 public:
  explicit Gathered(Applied gather) : gather_(std::move(gather)) {}

  Tensor restate(const ir::OperationPtr& reader, std::span<const Tensor> inputs,
                 Placement placement) const override {
    const ir::Nest* nest = reader->nest();
    if (nest == nullptr || nest->results.size() != 1 || reader->outputs[0].size() == 0) return {};
    // A view or a conversion hands the recipe on.
    constexpr size_t longest = 64;
    if (inputs.size() == 1 && nest->reductions.empty() && gather_.nest().code.size() < longest) {
      Tensor result = Context::apply(reader, inputs, placement, false)[0];
      if (std::optional<Applied> whole = read_through(reader, inputs))
        result.state().recipe = std::make_shared<Gathered>(*std::move(whole));
      return result;
    }
    const std::optional<Applied> whole =
        is_sum_of_products(*nest) ? read_through(reader, inputs) : std::nullopt;
    for (int side = 0; whole && is_sum_of_products(whole->nest()) && side < 2; ++side) {
      const std::optional<ChosenProduct> product = match_chosen(whole->nest(), side);
      if (!product) continue;
      const GroupedProduct grouped(*whole, *product, type_of_factors(*reader), placement);
      const ir::LoopSet choosing = ir::free_loops(whole->nest())[product->choice];
      if (2 * grouped.tiles() <= ir::points(whole->nest(), choosing)) return grouped.run();
      // With few rows for each choice, a matrix that serves only one is read where it lies.
      if (choosing == product->rows)
        return Context::apply(whole->operation, whole->inputs, placement, false)[0];
    }
    return {};
  }

 private:
  /// The reader with the gather in place of its result.
  std::optional<Applied> read_through(const ir::OperationPtr& reader, std::span<const Tensor> inputs) const {
    ir::Graph graph;
    Tensors values;
    const auto add = [&](const Tensor& input) {
      values.push_back(input);
      return graph.add_input(type_of(input));
    };
    ir::Node gather{gather_.operation}, node{reader};
    for (const Tensor& input : gather_.inputs) gather.inputs.push_back(add(input));
    const ir::ValueId gathered = graph.add(std::move(gather))[0];
    values.emplace_back();
    for (const Tensor& input : inputs)
      node.inputs.push_back(input.state().recipe.get() == this ? gathered : add(input));
    graph.add(std::move(node));
    compiler::inline_where(graph, [](const compiler::Use&) { return true; });
    Applied whole{graph.nodes.back().operation};
    for (const ir::ValueId input : graph.nodes.back().inputs) whole.inputs.push_back(values[input]);
    return std::ranges::all_of(whole.inputs, &Tensor::defined) ? std::optional(whole) : std::nullopt;
  }

  Applied gather_;
};

}  // namespace

void note_gather(const ir::OperationPtr& operation, std::span<const Tensor> inputs, const Tensor& result) {
  const ir::Nest& nest = *operation->nest();
  if (!is_traced(result) || result.state().weak || result.size() == 0 || nest.results.size() != 1 ||
      nest.code[nest.results[0]].op != ir::Op::read)
    return;
  const std::vector<ir::Affine::Term> choices =
      ir::strided_address(nest, nest.read_at(nest.results[0])).indirect;
  if (choices.size() == 1 && choices[0].coefficient >= least_gathered_slice)
    result.state().recipe = std::make_shared<Gathered>(Applied{operation, {inputs.begin(), inputs.end()}});
}

}  // namespace weft::detail
