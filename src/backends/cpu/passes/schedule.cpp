#include "backends/cpu/passes/schedule.hpp"

#include <algorithm>
#include <list>
#include <map>
#include <set>

#include "backends/cpu/passes/rows.hpp"
#include "compiler/passes/rewrite.hpp"

namespace weft::cpu {
namespace {

using namespace ir;
using namespace compiler;

// In the units of ir::work: done sooner than another thread could be told of it.
constexpr double work_for_caller = 2048;
// The share of the cache for a block of rows, through a whole chain, and the share at which a chain is cut.
constexpr double usual_block = 0.5, largest_block = 1.5;
// What the results of nodes that run ahead of their turn may add to the arena.
constexpr int64_t most_early_bytes = 1 << 20;
// The search for a phase's nodes ends after it has passed over this many.
constexpr int most_passed = 128;

class Phases {
 public:
  Phases(const OrderedGraph& ordered, const Target& target, const Bidder& bidder)
      : ordered_(ordered),
        target_(target),
        graph_(ordered.graph),
        producer_(producers(graph_)),
        nodes_(graph_.nodes.size()) {
    for (int i = 0; i < std::ssize(nodes_); ++i) {
      const Operation& operation = *graph_.nodes[i].operation;
      State& state = nodes_[i];
      state.is_done =
          std::ranges::all_of(operation.outputs, [](const Type& type) { return type.size() == 0; });
      if (state.is_done) continue;
      const CallRows rows =
          operation.call() != nullptr ? row_call(operation).value_or(RowCall{}).rows : CallRows{};
      state.node = rows.count > 1 ? stand_in(graph_.nodes[i], rows) : graph_.nodes[i];
      state.is_plain = rows.count > 1 || (operation.nest() != nullptr && !bidder.bids(operation));
      state.is_slight = state.is_plain && work(operation) <= work_for_caller;
      for (const ValueId value : graph_.nodes[i].outputs)
        state.new_bytes += ordered.home[value] == value ? graph_.values[value].bytes() : 0;
      pending_.push_back(i);
    }
  }

  std::vector<compiler::Phase> run() {
    while (true) {
      search([&](int node) { return nodes_[node].is_slight && run_alone(node); });
      if (pending_.empty()) return std::move(phases_);
      if (const int first = pending_.front(); nodes_[first].is_plain) {
        search([&](int node) { return nodes_[node].is_plain && join_phase(node); });
        close_phase();
      } else {
        run_alone(first);
        pending_.pop_front();
      }
    }
  }

 private:
  struct State {
    Node node;  // or a nest that stands in for it
    bool is_done = false;
    bool is_plain = false;  // it can share a phase
    bool is_slight = false;
    int64_t new_bytes = 0;
    int chain = no_node;  // while it is in the open phase
    int row_loop = 0;
  };
  struct Open {
    std::vector<int> nodes;
    int64_t least_rows = 0;  // 0 if nothing can follow by row
    int64_t row_bytes = 0;
  };

  const Nest& nest_of(int node) const { return *nodes_[node].node.operation->nest(); }
  int64_t rows_of(int node) const { return nest_of(node).extents[nodes_[node].row_loop]; }
  bool is_done(int node) const { return node == no_node || nodes_[node].is_done; }

  template <class Take>
  void search(const Take& take) {
    int passed = 0;
    for (auto node = pending_.begin(); node != pending_.end() && passed < most_passed;) {
      if (take(*node)) {
        node = pending_.erase(node);
      } else {
        ++node;
        ++passed;
      }
    }
  }

  bool may_overwrite(int node) const {
    return std::ranges::all_of(ordered_.after[node], [&](int earlier) { return is_done(earlier); });
  }

  bool run_alone(int node) {
    const auto is_ready = [&](ValueId input) { return is_done(producer_[input]); };
    if (!may_overwrite(node) || !std::ranges::all_of(graph_.nodes[node].inputs, is_ready)) return false;
    phases_.push_back({Chain{.nodes = {node}}});
    return nodes_[node].is_done = true;
  }

  bool join_phase(int node) {
    if (!may_overwrite(node)) return false;
    std::set<int> chains;
    for (const ValueId input : graph_.nodes[node].inputs) {
      if (is_done(producer_[input])) continue;
      const int chain = nodes_[producer_[input]].chain;
      if (chain == no_node || open_[chain].least_rows == 0) return false;
      chains.insert(chain);
    }
    if (chains.empty()) return start_chain(node);
    for (int loop = 0; loop < nest_of(node).rank; ++loop) {
      if (follows_by_row(node, loop)) return extend(chains, node, loop);
    }
    return false;
  }

  bool start_chain(int node) {
    if (!open_.empty()) {
      if (early_bytes_ + nodes_[node].new_bytes > most_early_bytes) return false;
      early_bytes_ += nodes_[node].new_bytes;
    }
    nodes_[node].chain = node;
    open_[node] = {{node}};
    if (nest_of(node).rank == 0) return true;
    const int loop = nodes_[node].row_loop =
        graph_.nodes[node].operation->call() != nullptr ? 0 : likely_row_loop(nest_of(node));
    open_[node].least_rows = least_rows(*nodes_[node].node.operation, loop, target_);
    open_[node].row_bytes = row_bytes(node, loop);
    return true;
  }

  bool follows_by_row(int node, int loop) const {
    const Nest& nest = nest_of(node);
    return std::ranges::all_of(nest.reads, [&](const Read& read) {
      const int source = producer_[nodes_[node].node.inputs[read.input]];
      return is_done(source) ||
             (rows_of(source) == nest.extents[loop] &&
              reads_own_row(nest, read, loop, run_length(nest_of(source), nodes_[source].row_loop)));
    });
  }

  // What a row of the node brings into the cache.
  int64_t row_bytes(int node, int loop) const {
    const Node& own = nodes_[node].node;
    const Nest& nest = nest_of(node);
    std::set<ValueId> values(own.outputs.begin(), own.outputs.end());
    for (const Read& read : nest.reads) {
      const ValueId input = own.inputs[read.input];
      const bool is_gathered = graph_.values[input].size() > work(*own.operation);
      if (is_done(producer_[input]) && !is_gathered && strided_address(nest, read).strides[loop] != 0)
        values.insert(input);
    }
    int64_t bytes = 0;
    for (const ValueId value : values) bytes += graph_.values[value].bytes();
    return ceil_div(bytes, nest.extents[loop]);
  }

  bool extend(const std::set<int>& chains, int node, int loop) {
    int64_t rows = least_rows(*nodes_[node].node.operation, loop, target_);
    if (rows == 0) return false;
    int64_t bytes = row_bytes(node, loop);
    for (const int chain : chains) {
      rows = std::max(rows, open_[chain].least_rows);
      bytes += open_[chain].row_bytes;
    }
    if (rows * bytes > target_.cache(largest_block)) return false;
    const int first = *chains.begin();
    Open& joined = open_[first];
    joined.least_rows = rows;
    joined.row_bytes = bytes;
    for (const int chain : chains) {
      if (chain == first) continue;
      for (const int member : open_[chain].nodes) nodes_[joined.nodes.emplace_back(member)].chain = first;
      open_.erase(chain);
    }
    joined.nodes.push_back(node);
    nodes_[node].chain = first;
    nodes_[node].row_loop = loop;
    return true;
  }

  void close_phase() {
    compiler::Phase& phase = phases_.emplace_back();
    for (auto& [first, open] : open_) {
      Chain& chain = phase.emplace_back(Chain{.nodes = std::move(open.nodes)});
      std::ranges::sort(chain.nodes);
      for (const int node : chain.nodes) nodes_[node].is_done = true;
      if (chain.nodes.size() == 1) continue;
      const int64_t rows = rows_of(first);
      chain.kind = Task::RowChain{
          rows, std::clamp(target_.cache(usual_block) / open.row_bytes, open.least_rows, rows)};
      for (const int node : chain.nodes) chain.row_loops.push_back(nodes_[node].row_loop);
    }
    open_.clear();
    early_bytes_ = 0;
  }

  const OrderedGraph& ordered_;
  const Target& target_;
  const Graph& graph_;
  std::vector<int> producer_;
  std::vector<State> nodes_;
  std::list<int> pending_;
  std::vector<compiler::Phase> phases_;

  std::map<int, Open> open_;  // by their first nodes
  int64_t early_bytes_ = 0;
};

// A thread keeps its own rows of the values that stay inside a chain. Those whose rows are not contiguous lie
// whole in the arena, and one that the chain is done with leaves its place to a later one whose rows lie on
// the same bytes.
void place_values(Schedule& schedule, Chain& chain, const std::vector<std::vector<int>>& readers) {
  const Graph& graph = schedule.ordered.graph;
  const ValueIds internal = internal_values(graph, readers, chain.nodes);
  std::multimap<std::pair<int64_t, int64_t>, ValueId> inner;  // by their bytes in all and in a run
  for (size_t stage = 0; stage < chain.row_loops.size(); ++stage) {
    const int position = chain.nodes[stage];
    const Node& node = graph.nodes[position];
    for (const ValueId output : node.outputs) {
      const bool is_internal = std::ranges::count(internal, output) > 0;
      if (chain.row_loops[stage] == 0 && is_internal) chain.locals.insert(output);
      if (chain.row_loops[stage] == 0 || std::ranges::count(graph.outputs, output) > 0) continue;
      const Type& type = graph.values[output];
      const int64_t run = run_length(*node.operation->nest(), chain.row_loops[stage]);
      const std::pair key(type.bytes(), run * itemsize(type.dtype));
      const auto [first, last] = inner.equal_range(key);
      const auto spent = std::find_if(first, last, [&](const auto& entry) {
        return !readers[entry.second].empty() && std::ranges::max(readers[entry.second]) < position;
      });
      if (spent != last) {
        schedule.predecessor[output] = spent->second;
        inner.erase(spent);
      }
      if (is_internal) inner.emplace(key, output);
    }
  }
}

}  // namespace

Schedule schedule(const Graph& graph, const Updates& updates, const Target& target, const Bidder& bidder) {
  Schedule found{order_updates(graph, updates, bidder, 0)};
  found.phases = Phases(found.ordered, target, bidder).run();
  const std::vector<std::vector<int>> readers = consumers(found.ordered.graph);
  for (compiler::Phase& phase : found.phases) {
    for (Chain& chain : phase) place_values(found, chain, readers);
  }
  return found;
}

}  // namespace weft::cpu
