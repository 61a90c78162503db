#include <algorithm>
#include <set>
#include <utility>

#include "backends/gpu/tiles/pairs.hpp"
#include "backends/gpu/tiles/passes.hpp"
#include "backends/gpu/tiles/table_call.hpp"
#include "compiler/analysis/dataflow.hpp"
#include "compiler/passes/passes.hpp"
#include "ir/attention.hpp"

namespace weft::gpu {
namespace {

using namespace ir;
using Sinks = std::vector<const TableSink*>;

// From here on, memory matters more than time.
constexpr int64_t huge_table = int64_t{1} << 25;

class TablePlanner {
 public:
  TablePlanner(Table& table, const Graph& graph, const Target& target)
      : table_(table), graph_(graph), target_(target) {}

  // Nothing if some sink does not fit the card.
  std::optional<std::vector<TableCall>> calls() {
    std::vector<Sinks> groups;
    for (int i = 0; i < std::ssize(table_.sinks); ++i) {
      const TableSink& sink = table_.sinks[i];
      if (sink.peak >= 0 && sink.peak != i) continue;
      Sinks own{&sink};
      for (const TableSink& other : table_.sinks) {
        if (other.peak == i && &other != &sink) own.push_back(&other);
      }
      const auto takes_it = [&](Sinks group) {
        if (sink.peak >= 0 || group[0]->along != sink.along || group[0]->generation != sink.generation ||
            group[0]->peak >= 0)
          return false;
        group.push_back(&sink);
        return plan_of(group, 1).has_value();
      };
      const auto group = std::ranges::find_if(groups, takes_it);
      group == groups.end() ? groups.push_back(own) : group->push_back(&sink);
    }
    std::vector<TableCall> found;
    for (const Sinks& group : groups) {
      const std::optional<PairsPlan> whole = plan_of(group, 1);
      if (!whole) return std::nullopt;
      const int64_t parts = parts_for(group, whole->blocks);
      cycles_ +=
          plan_of(group, parts).value_or(*whole).cycles + (parts > 1 ? target_.costs.launch_cycles : 0);
      instruction_cycles_ = std::max(instruction_cycles_, whole->instruction_cycles);
      found.emplace_back(table_, graph_, group, parts);
    }
    return found;
  }

  bool gains() const {
    const auto pairs = static_cast<double>(element_count(table_.shape));
    const Costs& costs = target_.costs;
    double depths = 0, bytes = 0, launches = 0;
    int64_t largest_factor = 0;
    // A product is written, and passes through another kernel on the way to each of its readers.
    const auto add = [&](Expr depth, double bytes_a_pair) {
      const int64_t steps = depth ? table_.extent_of(depth) : 0;
      const int64_t factors = element_count(table_.shape) /
                              std::min(table_.shape.back(), table_.shape[table_.last_axis() - 1]) * steps;
      largest_factor = std::max(largest_factor, factors);
      depths += static_cast<double>(steps);
      bytes += pairs * bytes_a_pair + 2 * static_cast<double>(factors);
      launches += bytes_a_pair / 4;
    };
    for (const TableProduct& product : table_.products) add(product.depth, 6);
    for (const TableSink& sink : table_.sinks) add(sink.width, sink.kind == TableSink::Kind::store ? 0 : 4);
    // Libraries are slow on rows that are not whole multiples of 16 bytes.
    const double moving = (table_.shape.back() % 8 == 0 ? 1 : 1.5) * bytes / costs.bandwidth,
                 multiplying = pairs * depths / costs.library_tensor_rate;
    const double stored =
        launches * costs.launch_cycles + instruction_cycles_ / 2 +
        (std::max(moving, multiplying) + 0.3 * std::min(moving, multiplying)) / target_.processors;
    const bool is_huge = element_count(table_.shape) > std::max(huge_table, 6 * largest_factor) &&
                         std::ranges::count(table_.sinks, TableSink::Kind::store, &TableSink::kind) == 0;
    return pairs * depths >= 2 * costs.least_tensor_work && (cycles_ < stored || is_huge);
  }

 private:
  std::optional<PairsPlan> plan_of(const Sinks& sinks, int64_t parts) const {
    const TableCall call(table_, graph_, sinks, parts);
    const auto is_from_product = [&](const TableSink* sink) {
      return std::ranges::any_of(table_.products, [&](const TableProduct& product) {
        return table_.depends_on(sink->term, product.value);
      });
    };
    return std::ranges::all_of(sinks, is_from_product) ? plan_pairs(PairsForm(call.definition()), target_)
                                                       : std::nullopt;
  }

  // Few rows fill the card only if their sums are cut.
  int64_t parts_for(const Sinks& sinks, int64_t blocks) const {
    constexpr int64_t shortest_part = 256;
    const auto is_whole = [](const TableSink* sink) {
      return sink->peak >= 0 || sink->kind == TableSink::Kind::store;
    };
    if (std::ranges::any_of(sinks, is_whole)) return 1;
    const int64_t length = table_.shape[sinks[0]->along];
    int64_t parts =
        std::max<int64_t>(std::min(length / shortest_part, int64_t{2} * target_.processors / blocks), 1);
    while (length % parts != 0) --parts;
    return parts;
  }

  Table& table_;
  const Graph& graph_;
  const Target& target_;
  double cycles_ = 0, instruction_cycles_ = 0;
};

bool stream(Graph& graph, Table& table, const std::vector<int>& producers, const Target& target) {
  ValueIds replaced;
  for (const TableSink& sink : table.sinks) replaced.push_back(sink.value);
  std::vector<Node> restated = order_sinks(table, graph);
  TablePlanner planner(table, graph, target);
  const std::optional<std::vector<TableCall>> calls = planner.calls();
  if (!calls || !planner.gains()) return false;
  for (const ValueId value : replaced) graph.nodes[producers[value]] = {};
  for (const TableCall& call : *calls) call.add_to(graph);
  std::ranges::move(restated, std::back_inserter(graph.nodes));
  compiler::restore_order(graph);
  graph = compiler::remove_dead_code(std::move(graph));
  return true;
}

}  // namespace

bool can_stream(const Operation& attention, const Target& target, const compiler::Numerics& numerics) {
  if (attention.call_to<calls::Attention>() == nullptr || !uses_tensor_cores(target, numerics) ||
      !is_half(attention.inputs[0].dtype))
    return false;
  const Shape query = layout_of(attention, 0).shape, value = layout_of(attention, 2).shape;
  // The gradient's kernels hold four tiles of these widths.
  const int64_t widest = target.shared_bytes > 140 << 10 ? widest_totals : widest_totals / 2;
  return std::min(query[query.size() - 2], value[value.size() - 2]) >= 16 &&
         std::min(query.back(), value.back()) > 1 && std::max(query.back(), value.back()) <= widest &&
         static_cast<double>(element_count(query)) * static_cast<double>(value[value.size() - 2]) >=
             target.costs.least_tensor_work;
}

Graph restate_attention(Graph graph, const Target& target, const compiler::Bidder& bidder) {
  for (Node& node : graph.nodes) {
    const Operation& operation = *node.operation;
    if (!can_stream(operation, target, bidder.numerics) || bidder.bids(operation)) continue;
    Call call = *operation.call();
    call.definition = std::make_shared<const Graph>(whole_attention(operation));
    node.operation = make_operation(std::move(call), operation.inputs, operation.outputs);
  }
  return graph;
}

Graph stream_tables(Graph graph, const Target& target, const compiler::Bidder& bidder) {
  std::set<ValueId> tried;
  for (bool has_changed = uses_tensor_cores(target, bidder.numerics); std::exchange(has_changed, false);) {
    const std::vector<int> producers = compiler::producers(graph);
    const std::vector<std::vector<int>> readers = compiler::consumers(graph);
    for (int seed = 0; seed < std::ssize(graph.nodes) && !has_changed; ++seed) {
      const Node& node = graph.nodes[seed];
      if (node.operation->nest() == nullptr || !tried.insert(node.outputs[0]).second ||
          work(*node.operation) < target.costs.least_tensor_work)
        continue;
      const std::unique_ptr<Table> table = table_from(graph, seed, producers, readers);
      has_changed = table && stream(graph, *table, producers, target);
    }
  }
  return graph;
}

}  // namespace weft::gpu
