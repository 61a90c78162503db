#include "backends/gpu/passes/row_sorts.hpp"

#include <algorithm>

#include "backends/gpu/passes/tables.hpp"

namespace weft::gpu {
namespace {

using namespace ir;

// A longer list fills the card by itself. Each element of a batch reads all its lists.
constexpr int64_t longest_batched = 1 << 17;
constexpr size_t most_batched = 32;

ValueId rows_of(const Node& node) { return node.inputs[node.inputs.size() - 2]; }

}  // namespace

RowSorts::RowSorts(Graph& graph, const std::function<bool(const Operation&)>& is_chosen, const Target& target)
    : graph_(graph), target_(target) {
  // A list that follows from one of the sums cannot be sorted ahead of that sum.
  std::vector<bool> follows(graph.values.size());
  for (const Node& node : graph.nodes) {
    const bool is_sum = is_chosen(*node.operation);
    const bool is_later =
        is_sum || std::ranges::any_of(node.inputs, [&](ValueId input) { return follows[input]; });
    for (const ValueId output : node.outputs) follows[output] = is_later;
    if (!is_sum || follows[rows_of(node)] || graph.values[rows_of(node)].size() > longest_batched) continue;
    Batch& batch = batches_[graph.values[rows_of(node)].size()];
    batch.limit = std::max(batch.limit, node.operation->outputs[0].shape[0]);
    if (batch.lists.size() < most_batched && std::ranges::count(batch.lists, rows_of(node)) == 0)
      batch.lists.push_back(rows_of(node));
  }
}

Sorted RowSorts::sort(const ValueIds& lists, int64_t limit) {
  const Type type{int64, {std::ssize(lists), graph_.values[lists[0]].size()}};
  TableBuilder joined(graph_, type.shape);
  Expr row = joined.position(lists[0], joined.i[1]);
  for (size_t i = 1; i < lists.size(); ++i)
    row = select(joined.i[0] == i, joined.position(lists[i], joined.i[1]), row);
  const ValueId rows = lists.size() > 1 ? joined.store(row) : lists[0];
  Sorted found = add_sort(graph_, rows, type, false, limit, target_);
  if (found.keys != no_value) return found;
  TableBuilder b(graph_, type.shape);
  const Expr first = b.i[0] * type.shape[1];
  found.keys = b.store(b.position(rows, first + b.position(found.order, first + b.i[1])));
  return found;
}

Sorted RowSorts::of(const Node& node) {
  const int64_t length = graph_.values[rows_of(node)].size();
  Batch& batch = batches_[length];
  const auto place = std::ranges::find(batch.lists, rows_of(node));
  if (place == batch.lists.end() || batch.lists.size() == 1)
    return sort({rows_of(node)}, node.operation->outputs[0].shape[0]);
  if (!batch.sorted) batch.sorted = sort(batch.lists, batch.limit);
  const auto own = [&](ValueId table) {
    TableBuilder b(graph_, {length});
    return b.store(b.position(table, b.i[0] + length * (place - batch.lists.begin())),
                   graph_.values[table].dtype);
  };
  return {own(batch.sorted->order), own(batch.sorted->keys)};
}

}  // namespace weft::gpu
