#include <algorithm>

#include "compiler/analysis/origins.hpp"
#include "compiler/passes/inline_producers.hpp"
#include "compiler/passes/passes.hpp"
#include "compiler/passes/rewrite.hpp"

namespace weft::compiler {
namespace {

using namespace ir;

constexpr size_t most_merged_expressions = 400;
constexpr size_t most_merged_operands = 40;

// `first` and then `second` as one nest over the domain of one of them. Only `kept` of first's outputs are
// stored.
std::optional<Node> joined(const Node& first, const Node& second, const std::vector<bool>& kept,
                           bool first_leads) {
  Builder builder;
  const auto extents = (first_leads ? first : second).operation->nest()->domain();
  const Exprs domain = builder.loops(extents);
  const Shape view(extents.begin(), extents.end());
  const std::optional<Located> producer = locate(builder, first, view, domain);
  const std::optional<Located> consumer = locate(builder, second, view, domain);
  if (!producer || !consumer) return std::nullopt;

  const Nest& before = *producer->node.operation->nest();
  const Nest& after = *consumer->node.operation->nest();
  Copier copy_before(builder, before, producer->indices, same_reads(builder, producer->node));
  const Copier::ReadRule stored = same_reads(builder, consumer->node);
  Copier copy_after(builder, after, consumer->indices, [&](const Read& read, const Exprs& subscripts) {
    const size_t i = std::ranges::find(first.outputs, second.inputs[read.input]) - first.outputs.begin();
    if (i == first.outputs.size()) return stored(read, subscripts);
    return builder.cast(copy_before(before.results[i]), first.operation->outputs[i].dtype);
  });

  Exprs results;
  std::vector<Type> types;
  ValueIds outputs;
  for (size_t i = 0; i < first.outputs.size(); ++i) {
    if (!kept[i]) continue;
    results.push_back(copy_before(before.results[i]));
    types.push_back(first.operation->outputs[i]);
    outputs.push_back(first.outputs[i]);
  }
  for (const ExprId result : after.results) results.push_back(copy_after(result));
  types.insert(types.end(), second.operation->outputs.begin(), second.operation->outputs.end());
  outputs.insert(outputs.end(), second.outputs.begin(), second.outputs.end());
  Node node = builder.finish(domain, results, std::move(types));
  node.outputs = std::move(outputs);
  return node;
}

std::optional<Node> joined(const Node& first, const Node& second, const std::vector<bool>& kept) {
  const Nest &before = *first.operation->nest(), &after = *second.operation->nest();
  const bool first_leads =
      !before.reductions.empty() || (after.reductions.empty() && before.rank >= after.rank);
  const std::optional<Node> both = joined(first, second, kept, first_leads);
  return both ? both : joined(first, second, kept, !first_leads);
}

// Its inputs are the call's, and then the epilogue's others.
Node call_with_epilogue(const Graph& graph, const Node& call, Node epilogue) {
  ValueIds inputs = call.inputs;
  Graph definition;
  for (const ValueId input : inputs) definition.add_input(graph.values[input]);
  const ValueId result = definition.add({call.operation, definition.inputs})[0];
  for (ValueId& input : epilogue.inputs) {
    const bool is_result = input == call.outputs[0];
    if (!is_result) inputs.push_back(input);
    input = is_result ? result : definition.add_input(graph.values[input]);
  }
  definition.outputs = definition.add({epilogue.operation, epilogue.inputs});
  Call both{calls::WithEpilogue{}, std::make_shared<const Graph>(std::move(definition))};
  return {make_operation(std::move(both), graph.types_of(inputs), epilogue.operation->outputs), inputs,
          epilogue.outputs};
}

class Merger {
 public:
  Merger(Graph& graph, const Bidder& bidder)
      : graph_(graph),
        bidder_(bidder),
        producer_(producers(graph)),
        readers_(consumers(graph)),
        is_output_(output_flags(graph)),
        depth_(graph.nodes.size()) {}

  void run() {
    for (int i = 0; i < std::ssize(graph_.nodes); ++i) {
      depth_[i] = depth_after(i, no_node);
      for (int node = i; node != no_node;) node = merge_upwards(node);
    }
    restore_order(graph_);
  }

 private:
  std::vector<int> sources(int node) const {
    std::vector<int> found;
    for (const ValueId input : graph_.nodes[node].inputs) {
      if (producer_[input] != no_node && std::ranges::count(found, producer_[input]) == 0)
        found.push_back(producer_[input]);
    }
    return found;
  }

  int depth_after(int node, int ignored) const {
    int depth = 0;
    for (const int source : sources(node)) {
      if (source != ignored) depth = std::max(depth, depth_[source] + 1);
    }
    return depth;
  }

  bool fit_together(const Node& first, const Node& second) const {
    const Nest* before = first.operation->nest();
    const Nest* after = second.operation->nest();
    return before != nullptr && after != nullptr &&
           (before->reductions.empty() || after->reductions.empty()) &&
           element_count(before->domain()) == element_count(after->domain()) &&
           before->code.size() + after->code.size() <= most_merged_expressions &&
           first.inputs.size() + first.outputs.size() + second.inputs.size() + second.outputs.size() <=
               most_merged_operands &&
           std::ranges::all_of(first.outputs, [&](ValueId value) { return reads_in_place(second, value); });
  }

  // Merges the node into one of its producers, and returns that.
  int merge_upwards(int node) {
    std::vector<int> candidates = sources(node);
    std::ranges::stable_sort(candidates, std::greater(), [&](int source) { return depth_[source]; });
    for (const int source : candidates) {
      if (merge(source, node)) return source;
    }
    return no_node;
  }

  // A call takes in a nest that is all that reads it.
  bool is_epilogue(const Node& call, const Node& second) const {
    const ValueId value = call.outputs[0];
    return call.operation->call() != nullptr && call.outputs.size() == 1 && !is_output_[value] &&
           readers_[value].size() == 1 && is_elementwise(second) && !has_checks(*second.operation) &&
           second.operation->outputs[0].size() == graph_.values[value].size() &&
           reads_in_place(second, value);
  }

  bool merge(int source, int node) {
    const Node& first = graph_.nodes[source];
    const Node& second = graph_.nodes[node];
    const bool follows_call = is_epilogue(first, second);
    if (!follows_call && !fit_together(first, second)) return false;
    std::vector<bool> kept;
    bool has_other_readers = false;
    for (const ValueId value : first.outputs) {
      const bool is_shared = std::ranges::any_of(readers_[value], [&](int reader) { return reader != node; });
      has_other_readers |= is_shared;
      kept.push_back(is_shared || is_output_[value]);
    }
    // Those readers would have to wait longer. This also rules out a cycle.
    const int depth = std::max(depth_[source], depth_after(node, source));
    if (has_other_readers && depth > depth_[source]) return false;

    std::optional<Node> both =
        follows_call ? call_with_epilogue(graph_, first, second) : joined(first, second, kept);
    if (!both) return false;
    const auto is_bid = [&](const Node& nest) { return bidder_.bids(*nest.operation); };
    if ((follows_call || is_bid(first) || is_bid(second)) && !is_bid(*both)) return false;

    for (const int old : {source, node}) {
      for (const ValueId input : graph_.nodes[old].inputs) std::erase(readers_[input], old);
    }
    const Origin own = graph_.origin_of(first.outputs[0]), added = graph_.origin_of(second.outputs[0]);
    for (const ValueId output : both->outputs) graph_.set_origin(output, joined_origins({own, added}));
    for (const ValueId input : both->inputs) readers_[input].push_back(source);
    for (const ValueId output : both->outputs) producer_[output] = source;
    graph_.nodes[source] = std::move(*both);
    graph_.nodes[node] = {};
    depth_[source] = depth;
    return true;
  }

  Graph& graph_;
  const Bidder& bidder_;
  std::vector<int> producer_;
  std::vector<std::vector<int>> readers_;
  std::vector<bool> is_output_;
  std::vector<int> depth_;  // greater than that of every node that it reads from
};

}  // namespace

Graph merge_nests(Graph graph, const Bidder& bidder) {
  Merger(graph, bidder).run();
  return graph;
}

}  // namespace weft::compiler
