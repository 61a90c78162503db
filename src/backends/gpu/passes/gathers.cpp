// A batch is a gather from the data set. These passes spare a step the launch that would copy it, and
// keep a gather from holding up the writes to what it reads.
#include <algorithm>

#include "backends/gpu/passes/passes.hpp"
#include "compiler/passes/inline_producers.hpp"
#include "compiler/passes/passes.hpp"
#include "compiler/passes/rewrite.hpp"
#include "ir/traffic.hpp"

namespace weft::gpu {
namespace {

using namespace ir;
using namespace compiler;

ExprId choose_offset(const Node& node, const std::vector<LoopSet>& free) {
  // A smaller copy takes one block a moment, beside other work.
  constexpr int64_t least_elements = 16384;
  const Nest& nest = *node.operation->nest();
  // Without its check, a gather of wide rows is cheap enough for its readers to repeat.
  constexpr int64_t least_width = 16;
  for (ExprId id = 0; id < std::ssize(nest.code) && is_large(node.operation->outputs[0]); ++id) {
    if (is_check(nest.code[id].op) && points(nest, free[id]) <= element_count(nest.domain()) / least_width)
      return id;
  }
  if (nest.code[nest.results[0]].op != Op::read || element_count(nest.domain()) < least_elements)
    return no_expr;
  for (const Affine::Term& term : strided_address(nest, nest.read_at(nest.results[0])).indirect) {
    if (free[term.expr] == 0 && nest.code[term.expr].op != Op::read) return term.expr;
  }
  return no_expr;
}

bool is_plain_gather(const Operation& operation) {
  const Nest& nest = *operation.nest();
  return nest.code[nest.results[0]].op == Op::read && nest.code.size() <= 16 &&
         operation.inputs[nest.read_at(nest.results[0]).input].dtype == operation.outputs[0].dtype &&
         work_per_element(operation) < 8 && !has_checks(operation);
}

// A reduction that waits for nothing but a gather need not wait a launch for it. Other readers use the copy.
bool reads_through_gather(const Use& use, const Bidder& bidder) {
  const Graph& graph = use.graph;
  const Node& consumer = graph.nodes[use.consumer];
  if (!is_plain_gather(use.producer) || bidder.bids(*consumer.operation)) return false;
  const Nest& producer = *use.producer.nest();
  const auto is_hoisted = [&](const Affine::Term& term) {
    if (producer.code[term.expr].op != Op::read) return false;
    const ValueId offset = graph.nodes[use.sources[use.value]].inputs[producer.read_at(term.expr).input];
    return graph.values[offset].size() == 1 && use.sources[offset] != no_node;
  };
  const Read& gather = producer.read_at(producer.results[0]);
  if (!gather.padded && std::ranges::all_of(strided_address(producer, gather).indirect, is_hoisted))
    return true;
  return !use.nest.reductions.empty() && std::ranges::all_of(consumer.inputs, [&](ValueId input) {
    const int source = use.sources[input];
    return input == use.value || source == no_node || is_view(*graph.nodes[source].operation);
  });
}

}  // namespace

Graph hoist_offsets(Graph graph) { return hoist(std::move(graph), choose_offset); }

Graph hoist_picks(Graph graph) {
  constexpr int64_t least_spacing = 1024;
  const std::vector<int> producer = producers(graph);
  return hoist(std::move(graph), [&](const Node& node, const std::vector<LoopSet>& free) {
    const Nest& nest = *node.operation->nest();
    for (ExprId id = 0; id < std::ssize(nest.code); ++id) {
      if (nest.code[id].op != Op::read || nest.results[0] == id) continue;
      const Read& read = nest.read_at(id);
      const Type& type = node.operation->inputs[read.input];
      if (is_large(type) && points(nest, free[id]) <= type.size() / least_spacing &&
          !strided_address(nest, read).indirect.empty() && producer[node.inputs[read.input]] != no_node)
        return id;
    }
    return no_expr;
  });
}

Graph absorb_views_and_gathers(Graph graph, const Bidder& bidder) {
  return absorb_views(std::move(graph), bidder,
                      [&](const Use& use) { return reads_through_gather(use, bidder); });
}

Graph fuse_again(Graph graph, const Bidder& bidder) {
  graph = simplify(absorb_views_and_gathers(simplify(std::move(graph)), bidder));
  return simplify(inline_producers(std::move(graph), bidder));
}

}  // namespace weft::gpu
