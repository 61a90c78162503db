#include <algorithm>
#include <set>

#include "backends/gpu/passes/passes.hpp"
#include "backends/gpu/schedule/find_row_reductions.hpp"
#include "compiler/passes/passes.hpp"
#include "compiler/passes/rewrite.hpp"
#include "ir/traffic.hpp"

namespace weft::gpu {
namespace {

using namespace ir;
using namespace compiler;

// Sums along rows are left to share a row chain.
bool is_bare_reduction(const Node& node, const Bidder& bidder) {
  const Nest* nest = node.operation->nest();
  return nest != nullptr && nest->rank > 1 && nest->results.size() == 1 && nest->reductions.size() == 1 &&
         nest->code[nest->results[0]].op == Op::reduce && streamed_read(*node.operation) != no_expr &&
         !bidder.bids(*node.operation);
}

bool are_alike(const Graph& graph, const Node& first, const Node& second) {
  const Nest& a = *first.operation->nest();
  const Nest& b = *second.operation->nest();
  const auto is_shared = [&](ValueId input) {
    return is_large(graph.values[input]) && std::ranges::count(second.inputs, input) > 0;
  };
  return a.rank == b.rank && a.extents == b.extents && a.reductions == b.reductions &&
         first.operation->outputs[0].dtype == second.operation->outputs[0].dtype &&
         std::ranges::any_of(first.inputs, is_shared);
}

// The nest that computes both, then a view for each of their outputs.
std::vector<Node> paired(Graph& graph, const std::array<const Node*, 2>& nodes) {
  const Nest& pattern = *nodes[0]->operation->nest();
  Builder builder;
  const Exprs indices = builder.loops(pattern.extents);
  const Exprs domain(indices.begin(), indices.begin() + pattern.rank);
  const auto with_place = [](auto items, auto place) {
    items.insert(items.end() - 1, place);
    return items;
  };
  const auto term = [&](const Node* node) {
    const Nest& nest = *node->operation->nest();
    return Copier(builder, nest, indices, same_reads(builder, *node))(nest.code[nest.results[0]].args[0]);
  };
  const Expr which = builder.loop(2);
  const Expr total =
      builder.reduce(pattern.reductions[0].combine, {indices.begin() + pattern.rank, indices.end()},
                     select(which == 0, term(nodes[0]), term(nodes[1])));
  const Type type{nodes[0]->operation->outputs[0].dtype,
                  with_place(Shape(pattern.domain().begin(), pattern.domain().end()), 2)};
  std::vector found{builder.finish(with_place(domain, which), {total}, {type})};
  const ValueId both = found[0].outputs.emplace_back(graph.add_value(type));
  for (int i = 0; i < 2; ++i) {
    const Expr element = builder.read(both, type, with_place(domain, builder.integer(i)));
    found.push_back(builder.finish(domain, {element}, nodes[i]->operation->outputs));
    found.back().outputs = nodes[i]->outputs;
  }
  return found;
}

// A later node that is like the first, and does not depend on it.
int partner_of(const Graph& graph, int first, const Bidder& bidder) {
  constexpr int furthest = 32;
  std::vector<bool> depends(graph.values.size());
  depends[graph.nodes[first].outputs[0]] = true;
  for (int i = first + 1; i < std::min<int64_t>(std::ssize(graph.nodes), first + furthest); ++i) {
    const Node& node = graph.nodes[i];
    if (std::ranges::any_of(node.inputs, [&](ValueId input) { return depends[input]; })) {
      for (const ValueId output : node.outputs) depends[output] = true;
    } else if (is_bare_reduction(node, bidder) && are_alike(graph, graph.nodes[first], node)) {
      return i;
    }
  }
  return no_node;
}

}  // namespace

Graph pair_reductions(Graph graph, const Target& target, const Bidder& bidder) {
  bool changed = false;
  // A row reduction reads its rows only once as it is.
  std::set<ValueId> held;
  const RowReductions members = find_row_reductions(graph, target, bidder);
  for (size_t i = 0; i < members.size(); ++i) {
    if (members[i]) held.insert(graph.nodes[i].outputs[0]);
  }
  for (int i = 0; i < std::ssize(graph.nodes); ++i) {
    const int partner = is_bare_reduction(graph.nodes[i], bidder) ? partner_of(graph, i, bidder) : no_node;
    if (partner == no_node || held.contains(graph.nodes[i].outputs[0]) ||
        held.contains(graph.nodes[partner].outputs[0]))
      continue;
    std::vector<Node> nodes = paired(graph, {&graph.nodes[i], &graph.nodes[partner]});
    graph.nodes[i] = std::move(nodes[1]);
    graph.nodes[partner] = std::move(nodes[2]);
    graph.nodes.insert(graph.nodes.begin() + i, std::move(nodes[0]));
    restore_order(graph);
    changed = true;
  }
  return changed ? simplify(absorb_views_and_gathers(std::move(graph), bidder)) : graph;
}

}  // namespace weft::gpu
