#include <algorithm>
#include <map>
#include <utility>

#include "backends/gpu/passes/passes.hpp"
#include "compiler/passes/axis_order.hpp"
#include "compiler/passes/passes.hpp"
#include "compiler/passes/rewrite.hpp"
#include "ir/contraction.hpp"
#include "ir/traffic.hpp"

namespace weft::gpu {

using namespace ir;
using namespace compiler;

namespace {

const Nest* small_nest(const Node& node, const Bidder& bidder) {
  const Nest* nest = node.operation->nest();
  const Type& result = node.operation->outputs[0];
  return nest != nullptr && nest->rank > 0 && result.size() > 0 && !is_large(result) &&
                 !bidder.bids(*node.operation)
             ? nest
             : nullptr;
}

// The same elements, from a domain whose first loop has so many steps.
std::optional<Node> with_rows(const Node& node, int64_t rows) {
  const auto old = node.operation->nest()->domain();
  Shape view(old.begin(), old.end());
  while (view[0] < rows && view.size() > 1) {
    view[1] *= view[0];
    view.erase(view.begin());
  }
  if (view[0] % rows != 0) return std::nullopt;
  view[0] /= rows;
  view.insert(view.begin(), rows);
  Builder b;
  const Exprs domain = b.loops(view);
  const std::optional<Located> located = locate(b, node, view, domain);
  if (!located) return std::nullopt;
  Copier copy(b, *located->node.operation->nest(), located->indices, same_reads(b, located->node));
  Node changed = b.finish(domain, copy.results(), node.operation->outputs);
  changed.outputs = node.outputs;
  return changed;
}

}  // namespace

std::optional<Graph> follow_rows(const Graph& graph, const Bidder& bidder) {
  std::optional<Graph> followed;
  const std::vector<int> producer = producers(graph);
  std::vector<int> depth(graph.nodes.size());
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    int latest = no_node;
    for (const ValueId input : graph.nodes[i].inputs) {
      if (producer[input] == no_node || depth[producer[input]] < depth[i]) continue;
      latest = producer[input];
      depth[i] = depth[latest] + 1;
    }
    const Nest* own = small_nest(graph.nodes[i], bidder);
    const Nest* source = own != nullptr && latest != no_node
                             ? small_nest((followed ? *followed : graph).nodes[latest], bidder)
                             : nullptr;
    if (source == nullptr || source->extents[0] == own->extents[0]) continue;
    // With fewer rows there would be fewer blocks, and each would still read all of a layer's weights.
    if (source->extents[0] < own->extents[0] && match_contraction(*own).value_or(Contraction{}).n.extent > 1)
      continue;
    const std::optional<Node> changed = with_rows(graph.nodes[i], source->extents[0]);
    if (!changed) continue;
    const Nest& nest = *changed->operation->nest();
    if (!std::ranges::all_of(nest.reads, [&](const Read& read) {
          return producer[changed->inputs[read.input]] != latest || stays_in_row(nest, read);
        }))
      continue;
    if (!followed) followed = graph;
    followed->nodes[i] = *changed;
  }
  return followed;
}

Shape other_row_counts(const Graph& graph) {
  // With more work than this, launches are not what takes the time.
  constexpr double most_work = 1 << 25;
  constexpr int least_nests = 4;
  constexpr size_t most_tried = 3;
  std::map<int64_t, int> nests;
  double total = 0;
  for (const Node& node : graph.nodes) {
    total += work(*node.operation);
    const Nest* nest = node.operation->nest();
    for (int loop = 1; nest != nullptr && loop < nest->rank; ++loop) ++nests[nest->extents[loop]];
  }
  Shape counts;
  for (const auto& [extent, count] : nests) {
    if (count >= least_nests && total <= most_work) counts.push_back(extent);
  }
  std::ranges::stable_sort(counts, std::greater(), [&](int64_t extent) { return nests[extent]; });
  counts.resize(std::min(counts.size(), most_tried));
  return counts;
}

Graph lead_with_rows(Graph graph, int64_t rows, const Bidder& bidder) {
  const std::vector<bool> is_output = output_flags(graph);
  for (Node& node : std::exchange(graph.nodes, {})) {
    const Nest* nest = node.operation->nest();
    const bool may_turn = nest != nullptr &&
                          std::ranges::none_of(node.outputs, [&](ValueId value) { return is_output[value]; });
    const auto loop = may_turn ? std::ranges::find(nest->domain(), rows) - nest->domain().begin() : 0;
    if (loop > 0 && loop < nest->rank) {
      add_in_order(graph, node,
                   with_axis_first({nest->domain().begin(), nest->domain().end()}, static_cast<int>(loop)));
    } else {
      graph.nodes.push_back(std::move(node));
    }
  }
  return simplify(absorb_views_and_gathers(std::move(graph), bidder));
}

}  // namespace weft::gpu
