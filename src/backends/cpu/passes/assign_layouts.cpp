#include <algorithm>
#include <map>
#include <set>

#include "backends/cpu/passes/passes.hpp"
#include "backends/cpu/run/routine.hpp"
#include "compiler/passes/rewrite.hpp"

namespace weft::cpu {
namespace {

using namespace ir;
using namespace compiler;

// However short the vectors are, a row below this is too little work for one of the interpreter's steps.
constexpr int least_wide_row = 32;

// A node's domain, and the axis of it that moves to the end.
struct Turn {
  Shape domain;
  int axis;

  template <class T>
  std::vector<T> apply(std::vector<T> items) const {
    std::rotate(items.begin() + axis, items.begin() + axis + 1, items.end());
    return items;
  }
};
using Turns = std::map<int, Turn>;  // by node

// A read's subscripts in another shape of the same elements.
std::optional<std::vector<Affine>> subscripts_in(const Nest& nest, const Read& read, const Shape& shape) {
  if (read.view == shape) return read.subscripts;
  if (read.padded) return std::nullopt;
  return split_address(nest, flat_address(read), shape);
}

class Layouts {
 public:
  Layouts(Graph& graph, const Target& target, const Bidder& bidder)
      : graph_(graph),
        target_(target),
        bidder_(bidder),
        producer_(producers(graph)),
        readers_(consumers(graph)),
        is_output_(output_flags(graph)) {}

  void run() {
    Turns candidates;
    for (int node = 0; node < std::ssize(graph_.nodes); ++node) {
      if (const std::optional<Turn> turn = possible_turn(graph_.nodes[node])) candidates.emplace(node, *turn);
    }
    while (!candidates.empty()) try_turns(take_region(candidates));
  }

 private:
  bool is_plain_nest(const Node& node) const {
    return node.operation->nest() != nullptr && !bidder_.bids(*node.operation);
  }

  bool can_follow(const Node& reader, ValueId value, const Shape& domain) const {
    if (!is_plain_nest(reader)) return false;
    const Nest& nest = *reader.operation->nest();
    return std::ranges::all_of(nest.reads, [&](const Read& read) {
      return reader.inputs[read.input] != value || subscripts_in(nest, read, domain);
    });
  }

  std::optional<Turn> possible_turn(const Node& node) const {
    if (!is_plain_nest(node) || node.operation->nest()->rank < 2) return std::nullopt;
    const auto extents = node.operation->nest()->domain();
    Turn turn{{extents.begin(), extents.end()},
              static_cast<int>(std::ranges::max_element(extents) - extents.begin())};
    if (extents.back() >= std::max(2 * target_.vector_lanes, least_wide_row) ||
        extents[turn.axis] < 2 * extents.back())
      return std::nullopt;
    for (const ValueId value : node.outputs) {
      const auto follows = [&](int reader) { return can_follow(graph_.nodes[reader], value, turn.domain); };
      if (is_output_[value] || !std::ranges::all_of(readers_[value], follows)) return std::nullopt;
    }
    return turn;
  }

  // Removes the first candidate and all that are linked to it.
  Turns take_region(Turns& candidates) const {
    Turns region;
    for (std::vector<int> pending{candidates.begin()->first}; !pending.empty();) {
      const int node = pending.back();
      pending.pop_back();
      if (!region.insert(candidates.extract(node)).inserted) continue;
      for (const ValueId input : graph_.nodes[node].inputs) pending.push_back(producer_[input]);
      for (const ValueId output : graph_.nodes[node].outputs) {
        pending.insert(pending.end(), readers_[output].begin(), readers_[output].end());
      }
    }
    return region;
  }

  void try_turns(const Turns& turns) {
    std::set<int> affected;
    for (const auto& [node, turn] : turns) {
      affected.insert(node);
      for (const ValueId value : graph_.nodes[node].outputs)
        affected.insert(readers_[value].begin(), readers_[value].end());
    }
    std::map<int, Node> changed;
    double gain = 0;
    for (const int node : affected) {
      std::optional<Node> after = rewritten(node, turns);
      if (!after) return;
      gain +=
          estimate_cycles(graph_.nodes[node].operation, target_) - estimate_cycles(after->operation, target_);
      changed.emplace(node, std::move(*after));
    }
    if (gain <= 0) return;
    for (auto& [node, after] : changed) graph_.nodes[node] = std::move(after);
    for (const auto& [node, turn] : turns) {
      for (const ValueId value : graph_.nodes[node].outputs)
        graph_.values[value].shape = turn.apply(turn.domain);
    }
  }

  std::optional<Node> rewritten(int position, const Turns& turns) const {
    const Node& node = graph_.nodes[position];
    const Nest& nest = *node.operation->nest();
    Builder builder;
    Exprs domain = builder.loops(nest.domain());
    const Copier::ReadRule as_stored = same_reads(builder, node);
    bool followed = true;
    Copier copy(builder, nest, domain, [&](const Read& read, const Exprs& subscripts) {
      const ValueId value = node.inputs[read.input];
      const auto found = turns.find(producer_[value]);
      if (found == turns.end()) return as_stored(read, subscripts);
      const Turn& turn = found->second;
      Read copied{.view = read.view, .padded = read.padded};
      for (const Expr& subscript : subscripts) copied.subscripts.push_back(builder.to_affine(subscript));
      const auto split = subscripts_in(builder.draft(), copied, turn.domain);
      followed &= split.has_value();
      if (!split) return as_stored(read, subscripts);
      Exprs indices;
      for (const Affine& index : turn.apply(*split)) indices.push_back(builder.from_affine(index));
      return builder.read(value, {graph_.values[value].dtype, turn.apply(turn.domain)}, indices,
                          {.padded = read.padded});
    });
    const Exprs results = copy.results();
    if (!followed) return std::nullopt;

    std::vector<Type> outputs = node.operation->outputs;
    if (const auto own = turns.find(position); own != turns.end()) {
      domain = own->second.apply(domain);
      for (Type& type : outputs) type.shape = own->second.apply(own->second.domain);
    }
    Node after = builder.finish(domain, results, std::move(outputs));
    after.outputs = node.outputs;
    return after;
  }

  Graph& graph_;
  const Target& target_;
  const Bidder& bidder_;
  std::vector<int> producer_;
  std::vector<std::vector<int>> readers_;
  std::vector<bool> is_output_;
};

}  // namespace

Graph assign_layouts(Graph graph, const Target& target, const Bidder& bidder) {
  Layouts(graph, target, bidder).run();
  return graph;
}

}  // namespace weft::cpu
