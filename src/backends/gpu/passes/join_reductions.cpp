#include <algorithm>
#include <set>
#include <utility>

#include "backends/gpu/kernel/expressions.hpp"
#include "backends/gpu/passes/groups.hpp"
#include "backends/gpu/passes/passes.hpp"
#include "backends/gpu/schedule/find_row_reductions.hpp"
#include "compiler/passes/passes.hpp"
#include "compiler/passes/rewrite.hpp"
#include "ir/merge_rule.hpp"
#include "ir/traffic.hpp"

namespace weft::gpu {
namespace {

using namespace ir;
using namespace compiler;

ExprId only_reduction(const Node& node) { return outer_reductions(*node.operation->nest()).at(0); }
DType total_type(const Node& node) { return node.operation->nest()->code[only_reduction(node)].dtype; }

// Those with one loop in their domain are left to share a row chain.
bool streams(const Node& node) {
  return node.operation->nest()->rank > 1 && streamed_read(*node.operation) != no_expr;
}

bool have_same_loops(const Node& first, const Node& second) {
  const Nest& a = *first.operation->nest();
  const Nest& b = *second.operation->nest();
  return a.rank == b.rank && a.extents == b.extents && a.reductions[0].loops == b.reductions[0].loops &&
         total_type(first) == total_type(second);
}

// Each value keeps its own way to combine.
std::shared_ptr<const MergeRule> side_by_side(const std::vector<Node>& nodes) {
  const auto combine = [&](size_t i) { return nodes[i].operation->nest()->reductions[0].combine; };
  const DType dtype = total_type(nodes[0]);
  std::string names;
  std::vector<Number> identities;
  for (size_t i = 0; i < nodes.size(); ++i) {
    names += (i > 0 ? "_" : "") + std::string(name(combine(i)));
    identities.push_back(identity(combine(i), dtype));
  }
  return std::make_shared<const MergeRule>(names, dtype, identities, [&](Exprs left, const Exprs& right) {
    for (size_t i = 0; i < left.size(); ++i) left[i] = apply(combine(i), left[i], right[i]);
    return left;
  });
}

Node in_one_pass(const std::vector<Node>& nodes) {
  const Nest& pattern = *nodes[0].operation->nest();
  Builder builder;
  const Exprs indices = builder.loops(pattern.extents);
  const auto copier = [&](const Node& node, Copier::Override override) {
    return Copier(builder, *node.operation->nest(), indices, same_reads(builder, node), std::move(override));
  };
  Exprs loops, terms, results;
  for (const int loop : pattern.reductions[0].loops) loops.push_back(indices[loop]);
  for (const Node& node : nodes) terms.push_back(copier(node, {}).terms(only_reduction(node))[0]);
  const Exprs totals = builder.reduce(side_by_side(nodes), loops, terms);
  std::vector<Type> types;
  ValueIds outputs;
  for (size_t i = 0; i < nodes.size(); ++i) {
    const ExprId own = only_reduction(nodes[i]);
    for (const Expr result :
         copier(nodes[i], [&](ExprId id) { return id == own ? totals[i] : Expr{}; }).results())
      results.push_back(result);
    types.insert(types.end(), nodes[i].operation->outputs.begin(), nodes[i].operation->outputs.end());
    outputs.insert(outputs.end(), nodes[i].outputs.begin(), nodes[i].outputs.end());
  }
  Node joined = builder.finish({indices.begin(), indices.begin() + pattern.rank}, results, std::move(types));
  joined.outputs = std::move(outputs);
  return joined;
}

}  // namespace

Graph join_reductions(Graph graph, const Target& target, const Bidder& bidder) {
  // A row reduction reads its rows only once as it is.
  std::set<ValueId> held;
  const RowReductions members = find_row_reductions(graph, target, bidder);
  for (size_t i = 0; i < members.size(); ++i) {
    if (members[i]) held.insert(graph.nodes[i].outputs[0]);
  }
  const auto may_join = [&](const Node& node) {
    const Nest* nest = node.operation->nest();
    return nest != nullptr && nest->rank > 0 && nest->reductions.size() == 1 && !has_rule(*node.operation) &&
           !held.contains(node.outputs[0]) && bound_of(*nest) == no_expr && !bidder.bids(*node.operation);
  };
  // Values keep their numbers, so these stay good for telling whether two have the same readers.
  const std::vector<std::vector<int>> readers = consumers(graph);
  const auto gain = [&](const Node& first, const Node& second) {
    if (work(*first.operation) <= target.costs.launch_work)
      return readers[first.outputs[0]].size() == 1 && readers[first.outputs[0]] == readers[second.outputs[0]];
    return streams(first) && streams(second) && std::ranges::any_of(first.inputs, [&](ValueId input) {
             return is_large(graph.values[input]) && std::ranges::count(second.inputs, input) > 0;
           });
  };
  for (int i = 0; i < std::ssize(graph.nodes); ++i) {
    const Node& first = graph.nodes[i];
    if (!may_join(first)) continue;
    const std::vector<int> group = group_from(graph, i, [&](const Node& other) {
      return may_join(other) && have_same_loops(first, other) && gain(first, other);
    });
    if (group.size() < 2) continue;
    std::vector<Node> nodes;
    nodes.reserve(group.size());
    for (const int member : group) nodes.push_back(std::exchange(graph.nodes[member], {}));
    graph.nodes[i] = in_one_pass(nodes);
    restore_order(graph);
  }
  return graph;
}

bool gains_from_one_pass(const OperationPtr& operation, const Target& target) {
  // Fewer values than this stay in a cache between two passes.
  constexpr int64_t least_steps = 2048;
  const Nest& nest = *operation->nest();
  const RowShape columns{1, points(nest, loops_of(nest.reductions[0])), element_count(nest.domain())};
  if (columns.width < least_steps || columns.inner == 0 || operation->inputs.empty()) return false;
  // A library may later have a large input laid out with its rows side by side, as channels-last does.
  if (std::ranges::any_of(operation->inputs, is_large) && fills_card(columns, *operation, target))
    return false;
  const RowReductions members = find_row_reductions(with_plain_reductions(operation), target, {});
  return std::ranges::none_of(members, [](const auto& member) { return member.has_value(); });
}

}  // namespace weft::gpu
