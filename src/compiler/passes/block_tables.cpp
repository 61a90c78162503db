// A *region* is a set of large tables with the nests that write and read them. Its nests go into as few loops
// over blocks of rows as their dependencies allow, and each loop computes the tables that it needs again.
#include <algorithm>
#include <map>
#include <ranges>
#include <set>

#include "compiler/passes/block_loop.hpp"
#include "compiler/passes/passes.hpp"
#include "compiler/passes/rewrite.hpp"

namespace weft::compiler {
namespace {

using namespace ir;

// A table holds at least so many blocks, and so many times the bytes of anything that enters or leaves.
constexpr int64_t least_blocks = 4, least_excess = 4;

// Enough for one of attention's six products, unless memory is the greater worry.
double allowed_work(int64_t blocks) { return blocks < 64 ? 1.25 : 2; }

bool is_plain_nest(const Node& node) { return node.operation->nest() != nullptr && node.outputs.size() == 1; }

// The loop with which the reader follows the rows of `writer`, if all its reads of them stay in that row.
std::optional<int> following_loop(const Node& reader, const BlockedNest& writer) {
  const Nest& nest = *reader.operation->nest();
  std::optional<int> found;
  for (const Read& read : nest.reads) {
    if (reader.inputs[read.input] != writer.node.outputs[0]) continue;
    const std::optional<int> loop = writer.loop_in(nest, read);
    if (!loop || found.value_or(*loop) != *loop) return std::nullopt;
    found = loop;
  }
  return found;
}

// A nest may have joined the loops that it follows, as a softmax does those of its rows.
void name_rows_alike(Graph& graph, const ValueIds& tables) {
  std::map<ValueId, Shape> domains;
  for (Node& node : graph.nodes) {
    if (!is_plain_nest(node)) continue;
    bool is_near = std::ranges::count(tables, node.outputs[0]) > 0;
    for (const ValueId input : ValueIds(node.inputs)) {
      if (!domains.contains(input)) continue;
      const size_t loops = node.operation->nest()->extents.size();
      node = with_loops_cut(std::move(node), input, domains[input]);
      is_near |= node.operation->nest()->extents.size() > loops;
    }
    const Nest& nest = *node.operation->nest();
    if (is_near) domains[node.outputs[0]] = Shape(nest.domain().begin(), nest.domain().end());
  }
}

class Region {
 public:
  Region(Graph& graph, ValueId first, int64_t block_elements)
      : graph_(graph),
        block_elements_(block_elements),
        producer_(producers(graph)),
        readers_(consumers(graph)),
        first_(first) {
    for (ValueIds open{first}; !open.empty();) {
      const ValueId table = open.back();
      open.pop_back();
      if (!tables_.insert(table).second) continue;
      for (const int node : users_of(table)) {
        nodes_.insert(node);
        for (const ValueId value : operands_of(node)) {
          if (is_large(value) && producer_[value] != no_node) open.push_back(value);
        }
      }
    }
  }

  const std::set<ValueId>& tables() const { return tables_; }

  bool cut() {
    if (!dwarfs_the_rest()) return false;
    std::optional<Plan> best;
    for (int loop = 0; loop < graph_.nodes[producer_[first_]].operation->nest()->rank; ++loop) {
      std::optional<Plan> plan = plan_along(loop);
      if (plan && (!best || plan->block < best->block)) best = std::move(plan);
      if (best && best->block <= block_elements_) break;
    }
    if (!best) return false;
    for (const std::vector<BlockedNest>& parts : best->loops) {
      for (Node& node : add_in_blocks(graph_, parts, best->rows, false))
        graph_.nodes[producer_[node.outputs[0]]] = std::move(node);
    }
    for (const ValueId table : tables_) graph_.nodes[producer_[table]] = {};
    restore_order(graph_);
    return true;
  }

 private:
  using Parts = std::map<int, BlockedNest>;  // by their nodes

  struct Plan {
    std::vector<std::vector<BlockedNest>> loops;
    int64_t rows = 0, block = 0;
  };

  bool is_large(ValueId value) const {
    return graph_.values[value].size() * least_excess > graph_.values[first_].size();
  }

  std::vector<int> users_of(ValueId table) const {
    std::vector<int> users = readers_[table];
    users.push_back(producer_[table]);
    return users;
  }

  ValueIds operands_of(int node) const {
    ValueIds operands = graph_.nodes[node].inputs;
    operands.insert(operands.end(), graph_.nodes[node].outputs.begin(), graph_.nodes[node].outputs.end());
    return operands;
  }

  bool dwarfs_the_rest() const {
    int64_t inner = 0, outer = 0;
    for (const int node : nodes_) {
      if (!is_plain_nest(graph_.nodes[node])) return false;
      for (const ValueId value : operands_of(node)) {
        int64_t& largest = tables_.contains(value) ? inner : outer;
        largest = std::max(largest, graph_.values[value].bytes());
      }
    }
    return inner >= least_excess * outer &&
           std::ranges::none_of(graph_.outputs, [&](ValueId value) { return tables_.contains(value); });
  }

  BlockedNest part_of(int node, int loop) const {
    return {graph_.nodes[node], no_expr, {loop}, !tables_.contains(graph_.nodes[node].outputs[0])};
  }

  // The loop of the table's writer whose rows the reader follows.
  std::optional<int> leading_loop(ValueId table, const BlockedNest& reader) const {
    for (int loop = 0; loop < graph_.nodes[producer_[table]].operation->nest()->rank; ++loop) {
      if (following_loop(reader.node, part_of(producer_[table], loop)) == reader.loops[0]) return loop;
    }
    return std::nullopt;
  }

  // The loop of each nest that is that one of the first table. Empty unless they all have one.
  Parts parts_along(int first_loop) const {
    Parts parts;
    std::vector<int> open;
    const auto settle = [&](int node, std::optional<int> loop) {
      if (!loop) return false;
      const auto [known, is_new] = parts.emplace(node, part_of(node, *loop));
      if (is_new) open.push_back(node);
      return known->second.loops[0] == *loop && can_cut(known->second.nest(), *loop);
    };
    for (settle(producer_[first_], first_loop); !open.empty();) {
      const BlockedNest& part = parts.at(open.back());
      open.pop_back();
      for (const ValueId input : part.node.inputs) {
        if (tables_.contains(input) && !settle(producer_[input], leading_loop(input, part))) return {};
      }
      if (part.is_kept) continue;
      if (part.reduces_rows()) return {};
      for (const int reader : readers_[part.node.outputs[0]]) {
        if (!settle(reader, following_loop(graph_.nodes[reader], part))) return {};
      }
    }
    return parts;
  }

  // What is computed from a row's totals alone, such as their logarithm, can stay in their loop.
  void add_if_it_follows(int number, Parts& parts) const {
    const Node& node = graph_.nodes[number];
    if (!is_plain_nest(node) || !node.operation->nest()->reductions.empty()) return;
    for (const ValueId input : node.inputs) {
      const auto writer = parts.find(producer_[input]);
      if (writer == parts.end() || writer->second.reduces_rows() ||
          graph_.values[input].size() != node.operation->outputs[0].size())
        continue;
      if (const std::optional<int> loop = following_loop(node, writer->second))
        parts.emplace(number, part_of(number, *loop));
    }
  }

  // For each node, how many loops must have ended before it.
  std::vector<int> stages_of(Parts& parts) const {
    std::vector<int> stages(graph_.nodes.size());
    for (int number = 0; number < std::ssize(stages); ++number) {
      if (!parts.contains(number)) add_if_it_follows(number, parts);
      const auto own = parts.find(number);
      for (const ValueId input : graph_.nodes[number].inputs) {
        if (producer_[input] == no_node) continue;
        const auto writer = parts.find(producer_[input]);
        const bool waits = writer != parts.end() &&
                           (own == parts.end() || writer->second.reduces_rows() ||
                            following_loop(own->second.node, writer->second) != own->second.loops[0]);
        stages[number] = std::max(stages[number], stages[producer_[input]] + (waits ? 1 : 0));
      }
    }
    return stages;
  }

  std::vector<BlockedNest> loop_of(int stage, const Parts& parts, const std::vector<int>& stages) const {
    std::vector<BlockedNest> members;
    std::set<ValueId> needed;
    for (const auto& [number, part] : std::views::reverse(parts)) {
      const bool is_needed = needed.contains(part.node.outputs[0]);
      if (part.is_kept ? stages[number] != stage || !(is_needed || nodes_.contains(number)) : !is_needed)
        continue;
      members.insert(members.begin(), part);
      needed.insert(part.node.inputs.begin(), part.node.inputs.end());
    }
    return members;
  }

  // What every block reads or updates whole.
  static int64_t shared_elements(const BlockedNest& part) {
    int64_t most = part.reduces_rows() ? part.node.operation->outputs[0].size() : 0;
    const std::vector<LoopSet> free = free_loops(part.nest());
    for (ExprId id = 0; id < std::ssize(free); ++id) {
      if (part.nest().code[id].op == Op::read && (free[id] & only_loop(part.loops[0])) == 0)
        most = std::max(most, points(part.nest(), free[id]));
    }
    return most;
  }

  std::optional<Plan> plan_along(int first_loop) const {
    Parts parts = parts_along(first_loop);
    if (parts.empty()) return std::nullopt;
    int64_t largest = 0, shared = 0;
    double spare_work = 0;
    for (const auto& [number, part] : parts) {
      largest = std::max(largest, part.node.operation->outputs[0].size());
      shared = std::max(shared, shared_elements(part));
      spare_work += work(*part.node.operation);
    }
    spare_work *= allowed_work(largest / block_elements_);
    const int64_t extent = parts.at(producer_[first_]).nest().extents[first_loop], row = largest / extent;
    const int64_t most_rows = std::max({block_elements_ / row, 2 * shared / row, int64_t{1}});
    if (2 * most_rows > extent) return std::nullopt;
    // Rows that are left over would need a loop of their own.
    Plan plan{.rows = most_rows};
    while (extent % plan.rows != 0 && 2 * plan.rows > most_rows) --plan.rows;
    if (extent % plan.rows != 0) plan.rows = most_rows;
    plan.block = plan.rows * row;

    const std::vector<int> stages = stages_of(parts);
    for (int stage = 0; stage <= std::ranges::max(stages); ++stage) {
      std::vector<BlockedNest> members = loop_of(stage, parts, stages);
      for (const BlockedNest& part : members) spare_work -= work(*part.node.operation);
      if (!members.empty()) plan.loops.push_back(std::move(members));
    }
    return spare_work >= 0 ? std::optional(std::move(plan)) : std::nullopt;
  }

  Graph& graph_;
  int64_t block_elements_;
  std::vector<int> producer_;
  std::vector<std::vector<int>> readers_;
  ValueId first_;
  std::set<ValueId> tables_;
  std::set<int> nodes_;
};

}  // namespace

Graph block_tables(Graph graph, int64_t block_elements) {
  const auto is_large = [=](const Type& type) { return type.size() >= least_blocks * block_elements; };
  const auto large_results = [&](const Graph& of) {
    ValueIds found;
    for (const Node& node : of.nodes) {
      if (is_plain_nest(node) && is_large(node.operation->outputs[0])) found.push_back(node.outputs[0]);
    }
    std::ranges::stable_sort(found, std::greater(), [&](ValueId value) { return of.values[value].size(); });
    return found;
  };
  if (large_results(graph).empty()) return graph;

  // Only plain nests can be cut. Unless some are, the graph stays as it was.
  const auto is_small = [&](const Operation& operation) {
    return std::ranges::none_of(operation.inputs, is_large);
  };
  const Bidder keeping{.has_kernel = [&](const Operation& call) {
    return call.call_to<calls::Softmax>() == nullptr || is_small(call);
  }};
  Graph plain =
      simplify(expand_calls(graph, keeping, [&](const OperationPtr& nest) { return is_small(*nest); }));
  name_rows_alike(plain, large_results(plain));
  bool has_cut = false;
  std::set<ValueId> seen;
  for (const ValueId value : large_results(plain)) {
    if (seen.contains(value)) continue;
    Region region(plain, value, block_elements);
    seen.insert(region.tables().begin(), region.tables().end());
    has_cut |= region.cut();
  }
  return has_cut ? simplify(std::move(plain)) : graph;
}

}  // namespace weft::compiler
