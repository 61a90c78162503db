#include <algorithm>
#include <set>

#include "backends/gpu/tiles/passes.hpp"
#include "backends/gpu/tiles/row_network.hpp"
#include "backends/gpu/tiles/rows.hpp"
#include "compiler/analysis/dataflow.hpp"
#include "compiler/passes/inline_producers.hpp"
#include "ir/contraction.hpp"

namespace weft::gpu {
namespace {

using namespace ir;
using namespace compiler;
using Role = RowNetwork::Role;

// The time to compile a kernel grows faster than its length.
constexpr size_t most_row_nests = 80;

class NetworkFinder {
 public:
  NetworkFinder(Graph& graph, int seed, int64_t rows, DType dtype, const Target& target)
      : graph_(graph), readers_(consumers(graph)), seed_(seed), rows_(rows), dtype_(dtype), target_(target) {}

  // The longest network that fits the card.
  bool find() {
    for (size_t limit = most_row_nests; limit > 2; limit = std::min(limit, members_.size()) * 2 / 3) {
      for (const bool takes_outer_sums : {true, false}) {
        if (grow(limit, takes_outer_sums) < 2) return false;
        add_sources();
        const std::optional<RowsPlan> plan =
            plan_rows(*call(group_rows).operation->call()->definition, target_);
        at_once_ = plan ? int64_t{target_.processors} * plan->groups * plan->blocks_at_once : 0;
        if (plan) return true;
      }
    }
    return false;
  }

  std::vector<int> members() const { return {members_.begin(), members_.end()}; }

  void join() {
    Node joined = call(round_up(ceil_div(rows_, at_once_), group_rows));
    for (const int member : members_) graph_.nodes[member] = {};
    graph_.nodes[seed_] = std::move(joined);
    graph_.nodes.insert(graph_.nodes.end(), finishers_.begin(), finishers_.end());
    restore_order(graph_);
  }

 private:
  // Takes in all that follows from the seed row by row. Gives how many layers that has.
  int grow(size_t limit, bool takes_outer_sums) {
    RowNetwork network(graph_, rows_, group_rows, dtype_);
    std::set<ValueId> later;
    members_.clear();
    int layers = 0;
    for (int i = seed_; i < std::ssize(graph_.nodes); ++i) {
      const Node& node = graph_.nodes[i];
      const bool waits =
          std::ranges::any_of(node.inputs, [&](ValueId input) { return later.contains(input); });
      if (i != seed_ && !waits &&
          std::ranges::none_of(node.inputs, [&](ValueId input) { return network.has(input); }))
        continue;
      const Role role = waits || members_.size() >= limit ? Role::none : network.add(node, takes_outer_sums);
      if (role != Role::none) members_.insert(i);
      if (role != Role::row && role != Role::layer) later.insert(node.outputs.begin(), node.outputs.end());
      layers += role == Role::layer ? 1 : 0;
    }
    return layers;
  }

  std::optional<RowNetwork> network_of(const std::set<int>& members, int64_t part) const {
    RowNetwork network(graph_, rows_, part, dtype_);
    const auto is_added = [&](int member) { return network.add(graph_.nodes[member]) != Role::none; };
    return std::ranges::all_of(members, is_added) ? std::optional(network) : std::nullopt;
  }

  // Such as the conversion or the encoding of a network's input.
  void add_sources() {
    for (int i = *members_.rbegin(); i >= 0; --i) {
      const Node& node = graph_.nodes[i];
      if (!is_elementwise(node) || members_.contains(i) || graph_.values[node.outputs[0]].size() < rows_)
        continue;
      const std::vector<int>& readers = readers_[node.outputs[0]];
      if (readers.empty() ||
          !std::ranges::all_of(readers, [&](int reader) { return members_.contains(reader); }))
        continue;
      std::set<int> more = members_;
      more.insert(i);
      if (network_of(more, group_rows)) members_ = std::move(more);
    }
  }

  Node call(int64_t part) {
    const RowNetwork network = network_of(members_, part).value_or(RowNetwork(graph_, rows_, part, dtype_));
    finishers_ = network.finishers();
    const ValueIds hidden = internal_values(graph_, readers_, {members_.begin(), members_.end()});
    ValueIds inputs, outputs = network.partial_sums();
    for (const int member : members_) {
      const ValueId value = graph_.nodes[member].outputs[0];
      if (network.has(value) && std::ranges::count(hidden, value) == 0) outputs.push_back(value);
    }
    const auto definition =
        std::make_shared<const Graph>(definition_from(graph_, network.nests(), outputs, inputs));
    return {make_operation(Call{calls::Tiles{calls::Tiles::Form::rows, part}, definition},
                           graph_.types_of(inputs), graph_.types_of(outputs)),
            inputs, outputs};
  }

  Graph& graph_;
  std::vector<std::vector<int>> readers_;
  int seed_;
  int64_t rows_, at_once_ = 0;  // the latter counts warpgroups
  DType dtype_;
  const Target& target_;
  std::set<int> members_;
  std::vector<Node> finishers_;
};

std::optional<NetworkFinder> network_from(Graph& graph, int seed, const Target& target) {
  const Operation& operation = *graph.nodes[seed].operation;
  const std::optional<Contraction> layer =
      operation.nest() != nullptr ? match_contraction(*operation.nest()) : std::nullopt;
  if (!layer || !layer->batches.empty()) return std::nullopt;
  const DType dtype = operation.inputs[layer->a_input].dtype;
  const int64_t rows = layer->m.extent, width = std::max(layer->n.extent, layer->k.extent);
  if (!is_half(dtype) || width > widest_row || rows <= 2 * widest_row ||
      static_cast<double>(rows * width * width) < target.costs.least_tensor_work)
    return std::nullopt;
  NetworkFinder finder(graph, seed, rows, dtype, target);
  return finder.find() ? std::optional(std::move(finder)) : std::nullopt;
}

}  // namespace

Graph offer_row_networks(Graph graph, const Target& target, const Bidder& bidder) {
  for (int seed = 0; seed < std::ssize(graph.nodes) && uses_tensor_cores(target, bidder.numerics); ++seed) {
    const std::optional<NetworkFinder> network = network_from(graph, seed, target);
    if (!network) continue;
    if (!offer_tiles(graph, network->members(), {calls::Tiles::Form::rows}, bidder)) break;
    seed = -1;
  }
  return graph;
}

Graph with_row_network(Graph graph, const Target& target) {
  for (int seed = 0; seed < std::ssize(graph.nodes); ++seed) {
    if (std::optional<NetworkFinder> network = network_from(graph, seed, target)) network->join();
  }
  return graph;
}

}  // namespace weft::gpu
