#include <algorithm>
#include <set>
#include <tuple>
#include <utility>

#include "backends/gpu/schedule/find_row_reductions.hpp"
#include "backends/gpu/tiles/passes.hpp"
#include "backends/gpu/tiles/product.hpp"
#include "backends/gpu/tiles/rows.hpp"
#include "compiler/passes/passes.hpp"
#include "compiler/passes/rewrite.hpp"
#include "compiler/passes/split_reductions.hpp"

namespace weft::gpu {
namespace {

using namespace ir;
using namespace compiler;

constexpr size_t most_epilogue_nests = 6;

// Whether it is y[n] = f(sum(m: x[m,n])), for a matrix of that width.
bool sums_columns(const Node& node, int64_t width) {
  const OperationPtr joined = coalesce_loops(node.operation);
  const Nest* nest = joined->nest();
  if (nest == nullptr || nest->rank != 1 || nest->extents.size() != 2 || nest->reads.size() != 1 ||
      nest->reductions[0].combine != Op::add)
    return false;
  const Instruction& term = nest->code[nest->code[outer_reductions(*nest)[0]].args[0]];
  const Strided address = strided_address(*nest, nest->reads[0]);
  return term.op == Op::read && term.dtype == float32 && !nest->reads[0].padded && address.offset == 0 &&
         address.indirect.empty() && address.strides == Shape{1, width} &&
         nest->extents == Shape{width, joined->inputs[0].size() / width};
}

bool is_pointwise(const Node& node) {
  return node.operation->nest() != nullptr && node.operation->nest()->reductions.empty();
}

class ProductOffers {
 public:
  ProductOffers(Graph& graph, const Target& target, const Bidder& bidder)
      : graph_(graph), target_(target), bidder_(bidder) {}

  void run(size_t updates) {
    ValueIds products;
    for (const Node& node : graph_.nodes) {
      if (is_large(*node.operation)) products.push_back(node.outputs[0]);
    }
    if (products.empty()) return;
    const RowReductions members = find_row_reductions(graph_, target_, bidder_);
    for (size_t i = 0; i < members.size(); ++i) {
      if (members[i]) is_busy_.insert(graph_.nodes[i].outputs[0]);
    }
    // An update of a Variable joins others of its kind, and must be able to stop at a failed check.
    for (const ValueId value : std::span(graph_.outputs).last(updates)) is_busy_.insert(value);
    for (const ValueId value : products) {
      const auto gives = [&](const Node& node) { return node.outputs[0] == value; };
      offer(static_cast<int>(std::ranges::find_if(graph_.nodes, gives) - graph_.nodes.begin()));
    }
  }

 private:
  // Array code would round the factors of a half result too. Those of float16 keep float32's range.
  std::optional<DType> rounding_for(const Operation& product) const {
    const DType result = product.outputs[0].dtype;
    if (is_half(result) && std::ranges::count(product.inputs, result, &Type::dtype) > 0)
      return result == bfloat16 ? bfloat16 : float32;
    return bidder_.numerics.tf32 ? std::optional(float32) : std::nullopt;
  }

  bool is_large(const Operation& operation) const {
    const Costs& costs = target_.costs;
    const std::optional<ProductForm> form =
        operation.nest() != nullptr && work(operation) >= costs.least_tensor_work
            ? product_form(operation, rounding_for(operation))
            : std::nullopt;
    if (!form) return false;
    const Shape& extents = operation.nest()->extents;
    // A short sum of float32 rounds too seldom to hide the errors of splitting.
    if (std::min(extents[form->m], extents[form->n]) < 16 || extents[form->k] < (form->is_split() ? 96 : 16))
      return false;
    return static_cast<double>(element_count(extents)) >=
           costs.least_tensor_work * (form->is_split() ? 8 : 1);
  }

  // The product, and what can follow it without a pass of its own.
  std::vector<int> group_of(int product) const {
    const Nest& nest = *graph_.nodes[product].operation->nest();
    std::set<int> excluded;
    while (true) {
      std::vector<int> group{product};
      ValueIds inside = graph_.nodes[product].outputs;
      std::vector<bool> is_later(graph_.values.size());
      std::set<ValueId> has_pass_outside;
      for (int i = product + 1; i < std::ssize(graph_.nodes); ++i) {
        const Node& node = graph_.nodes[i];
        const bool waits = std::ranges::any_of(node.inputs, [&](ValueId input) { return is_later[input]; });
        if (!waits && std::ranges::find_first_of(node.inputs, inside) == node.inputs.end()) continue;
        const bool may_join = !waits && !excluded.contains(i) && !is_busy_.contains(node.outputs[0]) &&
                              group.size() <= most_epilogue_nests;
        const bool follows =
            may_join && is_pointwise(node) &&
            node.operation->outputs[0].size() == element_count(nest.domain()) &&
            std::ranges::all_of(inside, [&](ValueId value) { return reads_in_place(node, value); });
        if (follows || (may_join && nest.rank == 2 && sums_columns(node, nest.extents[1]))) {
          group.push_back(i);
        } else if (!waits && is_pointwise(node)) {
          std::ranges::copy_if(node.inputs, std::inserter(has_pass_outside, has_pass_outside.end()),
                               [&](ValueId input) { return reads_in_place(node, input); });
        }
        for (const ValueId output : node.outputs)
          follows ? inside.push_back(output) : void(is_later[output] = true);
      }
      // What would have shared a pass with a nest that stays outside gains nothing.
      const auto has_pass = [&](int member) {
        return member != product && has_pass_outside.contains(graph_.nodes[member].outputs[0]);
      };
      const auto idle = std::ranges::find_if(group, has_pass);
      if (idle == group.end()) return group;
      excluded.insert(*idle);
    }
  }

  void offer(int product) {
    const std::vector<int> group = group_of(product);
    const Operation& operation = *graph_.nodes[product].operation;
    const calls::Tiles tiles{.rounding = rounding_for(operation)};
    const bool is_split = product_form(operation, tiles.rounding).value_or(ProductForm{}).is_split();
    // A library is hard to beat at its own work.
    if (bidder_.bids(operation) && !is_split && group.size() == 1) return;
    offer_tiles(graph_, group, tiles, bidder_);
  }

  Graph& graph_;
  const Target& target_;
  const Bidder& bidder_;
  std::set<ValueId> is_busy_;
};

int64_t blocks_of(const Nest& nest, const ProductForm& form, const calls::Tiles& tiles) {
  return element_count(nest.domain()) / (nest.extents[form.m] * nest.extents[form.n]) *
         ceil_div(nest.extents[form.m], tiles.rows) * ceil_div(nest.extents[form.n], tiles.columns);
}

// A last wave of a few blocks takes as long as a full one, unless the blocks are shorter.
int64_t evening_parts(int64_t blocks, int64_t at_once, int64_t depth) {
  // In steps of the sum: a block's start and end, and adding up a wave's partial results.
  constexpr int64_t block_steps = 128, adding_steps = 128;
  const auto steps = [&](int64_t parts) {
    return ceil_div(blocks * parts, at_once) * (depth / parts + block_steps + (parts > 1 ? adding_steps : 0));
  };
  int64_t best = 1;
  for (const int64_t parts : {2, 4}) {
    if (depth % (8 * parts) == 0 && 10 * steps(parts) < 9 * steps(best)) best = parts;
  }
  return best;
}

// A long sum with few results is cut into parts, which fill the card.
int64_t product_parts(const Nest& nest, const ProductForm& form, const calls::Tiles& tiles,
                      const Target& target) {
  const int64_t depth = nest.extents[form.k], at_once = 2 * group_rows / tiles.rows;
  if (const int64_t blocks = blocks_of(nest, form, tiles);
      form.is_split() && blocks > at_once * target.processors)
    return evening_parts(blocks, at_once * target.processors, depth);
  int64_t parts =
      std::max<int64_t>(std::min(at_once * target.processors / blocks_of(nest, form, tiles), depth / 256), 1);
  while (parts > 1 && (depth % parts != 0 || (depth / parts % 8 != 0 && depth % 8 == 0))) --parts;
  return parts;
}

// The largest that suit it.
calls::Tiles tiles_for(const Nest& nest, const ProductForm& form, calls::Tiles tiles, const Target& target) {
  calls::Tiles found;
  for (const auto& [rows, columns] : {std::pair(128, 128), {64, 128}, {128, 64}, {64, 64}}) {
    tiles.rows = rows;
    tiles.columns = columns;
    if (product_bytes(form, tiles) > target.shared_bytes) continue;
    found = tiles;
    const bool fills_card =
        2 * blocks_of(nest, form, tiles) * product_parts(nest, form, tiles, target) > target.processors;
    if (fills_card && nest.extents[form.m] > rows / 2 && nest.extents[form.n] > columns / 2) break;
  }
  return found;
}

// From y[n] = f(sum(m: x[m,n])) to the sums over each `rows` of m, and the nest that finishes them.
std::pair<Node, Node> by_tiles(Graph& graph, const Node& sums, int64_t rows) {
  const Type whole = graph.values[sums.inputs[0]];
  const int64_t width = sums.operation->outputs[0].size(), height = whole.size() / width;
  const Type type{float32, {ceil_div(height, rows), width}};
  Builder b;
  const Expr tile = b.loop(type.shape[0]), column = b.loop(width), row = b.loop(rows);
  Node partial = b.finish(
      {tile, column},
      {b.reduce(Op::add, {row},
                b.read(sums.inputs[0], whole, {tile * rows + row, column}, {Shape{height, width}, true}))},
      {type});
  partial.outputs = {graph.add_value(type)};
  const Node joined{coalesce_loops(sums.operation), sums.inputs, sums.outputs};
  NestRewriter rewriter(joined);
  const Expr part = rewriter.builder().loop(type.shape[0]);
  const Expr total = rewriter.builder().reduce(
      Op::add, {part}, rewriter.builder().read(partial.outputs[0], type, {part, rewriter.domain()[0]}));
  return {partial, rewriter.finish({}, [&](ExprId id) {
            return joined.operation->nest()->code[id].op == Op::reduce ? total : Expr{};
          })};
}

}  // namespace

std::optional<ProductForm> product_form(const Operation& operation, std::optional<DType> rounding) {
  const Nest* nest = operation.nest();
  if (nest == nullptr || nest->rank < 2 || nest->reductions.size() != 1 ||
      nest->reductions[0].combine != Op::add || nest->reductions[0].loops.size() != 1)
    return std::nullopt;
  ProductForm form{.sum = outer_reductions(*nest)[0], .m = -1, .n = nest->rank - 1, .k = nest->rank};
  const Instruction& term = nest->code[nest->code[form.sum].args[0]];
  if (term.op != Op::mul || term.dtype != float32) return std::nullopt;
  const std::vector<LoopSet> free = free_loops(*nest);
  const auto has = [&](int side, int loop) { return (free[form.factors[side]] & only_loop(loop)) != 0; };
  form.factors = {term.args[0], term.args[1]};
  if (has(0, form.n)) std::swap(form.factors[0], form.factors[1]);
  for (int loop = 0; loop < form.n; ++loop) {
    if (has(0, loop) && !has(1, loop) && (form.m < 0 || nest->extents[loop] >= nest->extents[form.m]))
      form.m = loop;
  }
  if (form.m < 0 || has(0, form.n) || !has(1, form.n) || !has(0, form.k) || !has(1, form.k))
    return std::nullopt;
  for (int loop = 0; loop < form.n; ++loop) {
    if (loop != form.m) form.batch.push_back(loop);
  }
  const auto type_of = [&](ExprId factor) -> std::optional<DType> {
    const Op op = nest->code[factor].op;
    if (op == Op::round_bfloat16 || op == Op::round_float16)
      return op == Op::round_float16 ? float16 : bfloat16;
    const DType stored = op == Op::read ? operation.inputs[nest->read_at(factor).input].dtype : float32;
    return is_half(stored) ? stored : rounding;
  };
  const auto is_plain = [&](ExprId factor) {
    const Read* read = nest->code[factor].op == Op::read ? &nest->read_at(factor) : nullptr;
    return read != nullptr && is_half(operation.inputs[read->input].dtype) && !read->padded &&
           strided_address(*nest, *read).indirect.empty();
  };
  const std::optional<DType> left = type_of(form.factors[0]), right = type_of(form.factors[1]);
  form.dtype = left == right ? left.value_or(float32) : float32;
  form.is_computed = !is_half(form.dtype) || !std::ranges::all_of(form.factors, is_plain);
  form.has_rest = {!left, !right};
  return form;
}

Graph offer_products(Graph graph, size_t updates, const Target& target, const Bidder& bidder) {
  // One operation is most likely an eager one, which should not wait for a kernel to be compiled.
  if (uses_tensor_cores(target, bidder.numerics) && graph.nodes.size() > 1)
    ProductOffers(graph, target, bidder).run(updates);
  return graph;
}

Graph with_tiles(const Operation& offered, const Target& target) {
  Graph graph = *offered.call()->definition;
  const calls::Tiles& given = *offered.call_to<calls::Tiles>();
  if (given.form == calls::Tiles::Form::rows) return with_row_network(std::move(graph), target);
  const ProductForm form = product_form(*graph.nodes[0].operation, given.rounding).value_or(ProductForm{});
  const calls::Tiles tiles = tiles_for(*graph.nodes[0].operation->nest(), form, given, target);
  const int64_t parts = product_parts(*graph.nodes[0].operation->nest(), form, tiles, target);
  const int64_t width = graph.nodes[0].operation->nest()->extents[form.n];
  for (Node& node : std::exchange(graph.nodes, {})) {
    const bool is_cut = graph.nodes.empty() && parts > 1;
    add_split(graph, std::move(node), {}, [&](const Operation& joined, ExprId sum) {
      return Split{longest_loop(*joined.nest(), sum), is_cut ? parts : 1};
    });
  }
  if (parts == 1) graph = merge_nests(std::move(graph), {});

  const auto product = std::ranges::find_if(
      graph.nodes, [](const Node& node) { return product_form(*node.operation).has_value(); });
  if (product == graph.nodes.end()) return graph;
  std::vector<Node> inner{*product};
  const bool is_matrix = product->operation->nest()->rank == 2;
  for (Node& node : graph.nodes) {
    if (!is_matrix || !sums_columns(node, width) || std::ranges::count(inner[0].outputs, node.inputs[0]) == 0)
      continue;
    std::tie(inner.emplace_back(), node) = by_tiles(graph, node, tiles.rows);
  }
  ValueIds inputs, outputs;
  for (const Node& node : inner) outputs.insert(outputs.end(), node.outputs.begin(), node.outputs.end());
  const Call call{tiles, std::make_shared<const Graph>(definition_from(graph, inner, outputs, inputs))};
  *product = {make_operation(call, graph.types_of(inputs), graph.types_of(outputs)), inputs, outputs};
  return graph;
}

}  // namespace weft::gpu
