#include <algorithm>
#include <utility>

#include "backends/gpu/passes/groups.hpp"
#include "backends/gpu/passes/passes.hpp"
#include "backends/gpu/passes/tables.hpp"
#include "backends/gpu/strategies/pair_sums.hpp"
#include "compiler/passes/rewrite.hpp"
#include "ir/merge_rule.hpp"

namespace weft::gpu {
namespace {

using namespace ir;

// Loops with no more steps than this are written out.
constexpr int64_t most_unrolled = 16;
// Shorter sides would leave many lanes idle.
constexpr int64_t least_side = 128;
// Partial totals take some 50 times the results' memory, which larger sums hardly repay.
constexpr int64_t most_partial_bytes = 32 << 20;

// A nest that has, for each step of its loop `own`, a few sums over the steps of `other`.
struct PairSum {
  Node node;
  ExprId total;
  int own, other;
  std::vector<int> batch, planes;  // the rest of the domain
  bool over_rows = false;

  const Nest& nest() const { return *node.operation->nest(); }
  Shape extents(const std::vector<int>& loops) const {
    Shape shape;
    for (const int loop : loops) shape.push_back(nest().extents[loop]);
    return shape;
  }
  /// Batch, rows and columns.
  std::vector<int> table_loops() const {
    std::vector<int> loops = batch;
    loops.insert(loops.end(), {over_rows ? other : own, over_rows ? own : other});
    return loops;
  }
};

std::optional<PairSum> as_pair_sum(const Node& node, const Target& target) {
  const Nest* nest = node.operation->nest();
  if (nest == nullptr || nest->rank == 0 || nest->reductions.empty() ||
      work(*node.operation) < target.costs.launch_work * target.processors || has_rule(*node.operation) ||
      has_checks(*node.operation))
    return {};
  const std::vector<ExprId> outer = outer_reductions(*nest);
  const Reduction& sum = nest->reduction_at(outer[0]);
  if (outer.size() != 1 || sum.combine != Op::add || sum.loops.size() != 1 ||
      !is_floating(nest->code[outer[0]].dtype))
    return {};
  const auto longest = std::max_element(nest->extents.begin(), nest->extents.begin() + nest->rank);
  PairSum found{node, outer[0], static_cast<int>(longest - nest->extents.begin()), sum.loops[0]};
  const LoopSet sides = only_loop(found.own) | only_loop(found.other);
  const std::vector<LoopSet> free = free_loops(*nest);
  const std::vector<bool> in_term = used_by(*nest, {outer[0]});
  LoopSet common = domain_loops(*nest);
  for (ExprId id = 0; id < outer[0]; ++id) {
    if (nest->code[id].op == Op::reduce && points(*nest, loops_of(nest->reduction_at(id))) > most_unrolled)
      return {};
    if (!in_term[id] || nest->code[id].op != Op::read || (free[id] & sides) == 0) continue;
    if ((free[id] & sides) == sides) return {};
    common &= free[id];
  }
  for (int loop = 0; loop < nest->rank; ++loop) {
    if (loop != found.own) ((common & only_loop(loop)) != 0 ? found.batch : found.planes).push_back(loop);
  }
  if (nest->reductions.size() > 4 || element_count(found.extents(found.planes)) > most_unrolled ||
      std::min(*longest, nest->extents[found.other]) < least_side ||
      (free[outer[0]] & only_loop(found.own)) == 0)
    return {};
  return found;
}

// The expression at each step of those loops, with the reductions in it written out.
Exprs unrolled(Builder& b, const Node& node, ExprId id, const std::vector<int>& loops, Exprs indices) {
  const Nest& nest = *node.operation->nest();
  const auto written_out = [&](ExprId inner) {
    if (nest.code[inner].op != Op::reduce) return Expr{};
    const Reduction& reduction = nest.reduction_at(inner);
    Expr total;
    for (const Expr term : unrolled(b, node, nest.code[inner].args[0], reduction.loops, indices))
      total = total ? apply(reduction.combine, total, term) : term;
    return total;
  };
  if (loops.empty()) return {Copier(b, nest, indices, same_reads(b, node), written_out)(id)};
  Exprs all;
  for (int64_t step = 0; step < nest.extents[loops[0]]; ++step) {
    indices[loops[0]] = b.integer(step);
    std::ranges::copy(unrolled(b, node, id, {loops.begin() + 1, loops.end()}, indices),
                      std::back_inserter(all));
  }
  return all;
}

// A nest over (batch..., rows, columns) with a result for each plane of each sum. They share what is equal.
Node terms_of(const std::vector<PairSum>& sums) {
  Builder b;
  const Shape shape = sums[0].extents(sums[0].table_loops());
  const Exprs domain = b.loops(shape);
  Exprs terms;
  for (const PairSum& sum : sums) {
    Exprs indices(sum.nest().extents.size());
    for (size_t axis = 0; const int loop : sum.table_loops()) indices[loop] = domain[axis++];
    std::ranges::copy(unrolled(b, sum.node, sum.nest().code[sum.total].args[0], sum.planes, indices),
                      std::back_inserter(terms));
  }
  return b.finish(domain, terms, std::vector(terms.size(), Type{terms[0].dtype(), shape}));
}

double cost_of_a_pair(const std::vector<PairSum>& sums) {
  const Node terms = terms_of(sums);
  const Nest& nest = *terms.operation->nest();
  const std::vector<LoopSet> free = free_loops(nest);
  auto total = static_cast<double>(nest.results.size());
  for (ExprId id = 0; id < std::ssize(free); ++id)
    total += free[id] >> (nest.rank - 2) == 3 ? cost(nest, id) : 0;
  return total;
}

// Adds it on the side where it shares most, if that saves a good part of it.
bool joins(std::vector<PairSum>& sums, PairSum sum) {
  const auto dtype = [](const PairSum& each) { return each.nest().code[each.total].dtype; };
  std::vector<PairSum> best;
  double least = 0;
  for (const bool over_rows : {false, true}) {
    sum.over_rows = over_rows;
    if (dtype(sum) != dtype(sums[0]) ||
        sum.extents(sum.table_loops()) != sums[0].extents(sums[0].table_loops()))
      continue;
    std::vector<PairSum> joined = sums;
    joined.push_back(sum);
    const double excess = cost_of_a_pair(joined) - cost_of_a_pair(sums) - 0.7 * cost_of_a_pair({sum});
    if (excess >= least) continue;
    least = excess;
    best = std::move(joined);
  }
  if (!best.empty()) sums = best;
  return !best.empty();
}

Graph partial_sums(const Node& terms, const std::vector<PairSum>& sums, const calls::PairSums& call) {
  Graph graph;
  for (const Type& type : terms.operation->inputs) graph.add_input(type);
  const ValueIds tables = graph.add({terms.operation, graph.inputs});
  auto table = tables.begin();
  for (const PairSum& sum : sums) {
    const int64_t length = sum.over_rows ? call.rows : call.columns,
                  planes = element_count(sum.extents(sum.planes));
    Shape shape{ceil_div(sum.nest().extents[sum.other], length), planes};
    std::ranges::copy(sum.extents(sum.batch), std::back_inserter(shape));
    shape.push_back(sum.nest().extents[sum.own]);
    TableBuilder b(graph, shape);
    const Expr k = b.loop(length);
    Exprs place(b.i.begin() + 2, b.i.end());
    place.insert(place.end() - (sum.over_rows ? 1 : 0), b.i[0] * length + k);
    Expr term;
    for (int64_t plane = 0; plane < planes; ++plane) {
      const Expr own = b.at(*table++, place, {.padded = true});
      term = term ? select(b.i[1] == plane, own, term) : own;
    }
    graph.outputs.push_back(b.store(b.reduce(Op::add, {k}, term)));
  }
  return graph;
}

// The sum's own nest, with its total taken from those of the parts.
Node from_parts(const PairSum& sum, ValueId parts, const Type& type) {
  const Nest& nest = sum.nest();
  Builder b;
  const Exprs domain = b.loops(nest.domain());
  Exprs place{b.loop(type.shape[0]), b.integer(0)};
  for (const int loop : sum.planes) place[1] = place[1] * nest.extents[loop] + domain[loop];
  for (const int loop : sum.batch) place.push_back(domain[loop]);
  place.push_back(domain[sum.own]);
  const Expr total = b.reduce(Op::add, {place[0]}, b.read(parts, type, place));
  Copier copier(b, nest, domain, same_reads(b, sum.node),
                [&](ExprId id) { return id == sum.total ? total : Expr{}; });
  Node node = b.finish(domain, copier.results(), sum.node.operation->outputs);
  node.outputs = sum.node.outputs;
  return node;
}

}  // namespace

Graph join_pair_sums(Graph graph, const Target& target, const compiler::Bidder& bidder) {
  for (int i = 0; i < std::ssize(graph.nodes); ++i) {
    std::vector<PairSum> sums;
    const auto takes = [&](const Node& node) {
      const std::optional<PairSum> sum = as_pair_sum(node, target);
      if (!sum || bidder.bids(*node.operation)) return false;
      if (!sums.empty()) return joins(sums, *sum);
      sums = {*sum};
      return true;
    };
    if (!as_pair_sum(graph.nodes[i], target)) continue;
    const std::vector<int> group = group_from(graph, i, takes);
    if (group.size() < 2) continue;

    const Node terms = terms_of(sums);
    int64_t row_terms = 0;
    for (const PairSum& sum : sums) row_terms += sum.over_rows ? 0 : element_count(sum.extents(sum.planes));
    calls::PairSums call = cut_pairs(*terms.operation->nest(), row_terms, target);
    for (const PairSum& sum : sums) call.over_rows.push_back(sum.over_rows);
    Graph definition = partial_sums(terms, sums, call);
    int64_t bytes = 0;
    for (const ValueId output : definition.outputs) bytes += definition.values[output].bytes();
    if (bytes > most_partial_bytes) continue;
    const ValueIds parts = add_call(graph, call, std::move(definition), terms.inputs);
    for (size_t k = 0; k < sums.size(); ++k) {
      graph.set_origin(parts[k], graph.origin_of(sums[k].node.outputs[0]));
      graph.nodes[group[k]] = from_parts(sums[k], parts[k], graph.values[parts[k]]);
    }
    compiler::restore_order(graph);
  }
  return graph;
}

}  // namespace weft::gpu
