#include <algorithm>
#include <set>

#include "backends/gpu/kernel/expressions.hpp"
#include "backends/gpu/passes/passes.hpp"
#include "compiler/passes/inline_producers.hpp"
#include "compiler/passes/passes.hpp"
#include "compiler/passes/rewrite.hpp"
#include "ir/traffic.hpp"

namespace weft::gpu {
namespace {

using namespace ir;
using namespace compiler;

// What reading a large value costs, against computing it again.
class Traffic {
 public:
  Traffic(const Graph& graph, const Bidder& bidder)
      : graph_(graph),
        bidder_(bidder),
        producer_(producers(graph)),
        readers_(consumers(graph)),
        is_output_(output_flags(graph)) {}

  // The readers that should compute the value for themselves.
  std::vector<int> recomputing(ValueId value) const {
    if (!is_cheap(value)) return {};
    const int64_t bytes = graph_.values[value].bytes();
    bool is_needed = is_output_[value];
    int64_t saved = bytes + extra_bytes(value, {});
    std::vector<int> free;
    for (const int reader : readers_[value]) {
      const Node& node = graph_.nodes[reader];
      if (streamed_read(*node.operation) == no_expr || bidder_.bids(*node.operation) ||
          !reads_once(node, value) || (bound_of(*node.operation->nest()) != no_expr && is_transpose(value))) {
        is_needed = true;
        continue;
      }
      const int64_t extra = extra_bytes(value, node.inputs);
      saved += (bytes - extra) * gathers(node, value);
      if (extra == 0) free.push_back(reader);
    }
    return saved > 0 && !is_needed ? readers_[value] : free;
  }

 private:
  bool is_cheap(ValueId value) const {
    constexpr double most_work = 24;
    if (producer_[value] == no_node || !is_large(graph_.values[value])) return false;
    const Node& node = graph_.nodes[producer_[value]];
    return is_elementwise(node) && work_per_element(*node.operation) <= most_work &&
           !has_checks(*node.operation);
  }

  // A sum over segments jumps from row to row, so each of its rows should be one short read.
  bool is_transpose(ValueId value) const {
    const Operation& operation = *graph_.nodes[producer_[value]].operation;
    const Nest& nest = *operation.nest();
    return is_view(operation) && !nest.reads.empty() &&
           strided_address(nest, nest.reads[0]).strides.back() > 1;
  }

  static bool reads_once(const Node& node, ValueId value) {
    const auto reads = [&](const Read& read) { return node.inputs[read.input] == value; };
    const std::vector<Read>& all = node.operation->nest()->reads;
    return std::ranges::count_if(all, reads) == 1 && !std::ranges::find_if(all, reads)->padded;
  }

  // How often the node fetches each element. A gather finds none of them nearby the second time.
  int64_t gathers(const Node& node, ValueId value) const {
    const Nest& nest = *node.operation->nest();
    const std::vector<LoopSet> free = free_loops(nest);
    for (ExprId id = 0; id < std::ssize(free); ++id) {
      if (nest.code[id].op == Op::read && node.inputs[nest.read_at(id).input] == value &&
          !strided_address(nest, nest.read_at(id)).indirect.empty()) {
        const LoopSet loops = bound_of(nest) == no_expr ? free[id] : free[id] & domain_loops(nest);
        return std::max<int64_t>(points(nest, loops) * mean_segment(nest) / graph_.values[value].size(), 1);
      }
    }
    return 1;
  }

  // The bytes that the value is computed from, beyond those at hand and those that follow from them.
  int64_t extra_bytes(ValueId value, const ValueIds& at_hand, int depth = 1) const {
    int64_t bytes = 0;
    for (const ValueId input : graph_.nodes[producer_[value]].inputs) {
      const Type& type = graph_.values[input];
      if (type.size() < graph_.values[value].size() / 16 || std::ranges::count(at_hand, input) > 0) continue;
      if (depth == 0 || !is_cheap(input) || extra_bytes(input, at_hand, depth - 1) > 0) bytes += type.bytes();
    }
    return bytes;
  }

  const Graph& graph_;
  const Bidder& bidder_;
  std::vector<int> producer_;
  std::vector<std::vector<int>> readers_;
  std::vector<bool> is_output_;
};

}  // namespace

Graph recompute_large(Graph graph, const Bidder& bidder) {
  // Each round looks one producer further back.
  for (int round = 0; round < 3; ++round) {
    const std::vector<int> producer = producers(graph);
    const Traffic traffic(graph, bidder);
    std::set<std::pair<int, ValueId>> chosen;
    std::vector<bool> changes(graph.nodes.size());
    for (int i = 0; i < std::ssize(graph.nodes); ++i) {
      // A producer that changes in this round has other costs afterwards.
      if (changes[i] || graph.nodes[i].outputs.size() != 1) continue;
      for (const int reader : traffic.recomputing(graph.nodes[i].outputs[0])) {
        chosen.emplace(reader, graph.nodes[i].outputs[0]);
        changes[reader] = true;
      }
    }
    if (chosen.empty()) break;
    for (const auto& [reader, value] : chosen)
      graph.nodes[reader] = cut_for_inlining(graph.nodes[reader], graph.nodes[producer[value]]);
    inline_where(graph, [&](const Use& use) { return chosen.contains({use.consumer, use.value}); });
    graph = simplify(std::move(graph));
  }
  return graph;
}

}  // namespace weft::gpu
