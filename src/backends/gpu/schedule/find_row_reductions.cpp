#include "backends/gpu/schedule/find_row_reductions.hpp"

#include <algorithm>
#include <cstdlib>
#include <ranges>
#include <set>
#include <unordered_map>

#include "backends/gpu/schedule/row_builder.hpp"
#include "compiler/passes/rewrite.hpp"

namespace weft::gpu {
namespace {

using namespace ir;
using namespace compiler;

// A block can hold this many elements, and reduces them in the time of the launches that a split would add.
constexpr int64_t held_elements = 32768;
// A block takes at least so many bytes of neighbouring rows, where those lie side by side.
constexpr int64_t least_run_bytes = 32;

// The shape in which one of the reduction's reads steps evenly along rows.
std::optional<RowShape> shape_of(const Nest& nest) {
  if (nest.reductions.size() != 1) return std::nullopt;
  const std::vector<int>& loops = nest.reductions[0].loops;
  for (const Read& read : nest.reads) {
    const Shape strides = strided_address(nest, read).strides;
    const auto breaks = [&](int a, int b) { return strides[a] != strides[b] * nest.extents[b]; };
    if (std::ranges::count(strides, 0) > 0 || std::ranges::adjacent_find(loops, breaks) != loops.end())
      continue;
    RowShape shape{element_count(nest.domain()), points(nest, loops_of(nest.reductions[0])), 1};
    const int64_t step = std::abs(strides[loops.back()]);
    for (int loop = nest.rank - 1; loop >= 0 && std::abs(strides[loop]) < step; --loop)
      shape.inner *= nest.extents[loop];
    shape.outer /= shape.inner;
    return shape;
  }
  return std::nullopt;
}

bool reads_along_row(const Node& node, ValueId value, const RowShape& shape) {
  const Nest& nest = *node.operation->nest();
  const std::vector<LoopSet> scope = scopes(nest);
  for (ExprId id = 0; id < std::ssize(scope); ++id) {
    if (nest.code[id].op == Op::read && node.inputs[nest.read_at(id).input] == value &&
        points(nest, scope[id]) == shape.elements())
      return true;
  }
  return false;
}

class RowReductionFinder {
 public:
  RowReductionFinder(const Graph& graph, const Target& target, const Bidder& bidder)
      : graph_(graph),
        target_(target),
        bidder_(bidder),
        producer_(producers(graph)),
        readers_(consumers(graph)),
        found_(graph.nodes.size()) {}

  RowReductions run() {
    for (int node = 0; node < std::ssize(found_); ++node) {
      const Operation& operation = *graph_.nodes[node].operation;
      const std::optional<RowShape> shape = operation.nest() ? shape_of(*operation.nest()) : std::nullopt;
      if (!shape || !fills_card(*shape, operation, target_)) continue;
      std::optional<RowReductionMember> first = as_member(node, *shape);
      std::set<int> seen;
      if (!first || !returns_to_rows(node, *shape, seen)) continue;
      found_[node] = std::move(first);
      grow(node, *shape);
    }
    return std::move(found_);
  }

 private:
  // How many rows each block should take, so that all blocks run at once; 0 if column sums would not pay.
  int64_t rows_to_sum(const RowShape& shape) const {
    constexpr int64_t least_rows = 8, least_width = 64, most_width = 3072;
    if (shape.width < least_width || shape.width > most_width) return 0;
    int64_t rows = std::max(ceil_div(shape.outer, int64_t{2} * target_.processors), least_rows);
    for (; 3 * shape.outer >= 4 * rows * target_.processors; ++rows) {
      if (shape.outer % rows == 0 && rows != shape.width) return rows;
    }
    return 0;
  }

  std::optional<RowReductionMember> as_member(int index, const RowShape& shape) const {
    const Node& node = graph_.nodes[index];
    const Nest* nest = node.operation->nest();
    if (found_[index] || nest == nullptr || shape.elements() == 0 || bidder_.bids(*node.operation))
      return std::nullopt;
    RowReductionMember member{shape, node.inputs};
    if (const int64_t rows = summed_rows(*nest, shape); rows > 0) {
      const int64_t wanted = rows_to_sum(shape);
      const bool is_bare = nest->results.size() == 1 && nest->code[nest->results[0]].op == Op::reduce;
      if (wanted == 0 || (rows != shape.outer && (rows != wanted || !is_bare))) return std::nullopt;
      member.is_column_sum = true;
      member.wanted_parts = rows == wanted ? 0 : rows / wanted;
    } else if (!fits(*nest, shape) || shape_of(*nest).value_or(shape) != shape) {
      return std::nullopt;
    }
    for (const int input : read_elsewhere(node, shape)) std::erase(member.in_place, node.inputs[input]);
    return member;
  }

  // A network's layers ask the same.
  const std::vector<int>& read_elsewhere(const Node& node, const RowShape& shape) const {
    const auto [first, last] = answers_.equal_range(node.operation->hash);
    for (const auto& [hash, known] : std::ranges::subrange(first, last)) {
      if (known.shape == shape && same_operation(*known.operation, *node.operation)) return known.inputs;
    }
    return answers_
        .emplace(node.operation->hash, Answer{node.operation, shape, inputs_read_elsewhere(node, shape)})
        ->second.inputs;
  }

  std::optional<RowReductionMember> as_follower(int reader, ValueId value, const RowShape& shape) const {
    std::optional<RowReductionMember> member = as_member(reader, shape);
    return member && std::ranges::count(member->in_place, value) > 0 ? member : std::nullopt;
  }

  // Whether a result of this node, which has one for each row, is used for that row's elements.
  bool returns_to_rows(int node, const RowShape& shape, std::set<int>& seen) const {
    for (const ValueId value : graph_.nodes[node].outputs) {
      for (const int reader : readers_[value]) {
        const std::optional<RowReductionMember> follower = as_follower(reader, value, shape);
        if (!follower || follower->is_column_sum || !seen.insert(reader).second) continue;
        if (reads_along_row(graph_.nodes[reader], value, shape) || returns_to_rows(reader, shape, seen))
          return true;
      }
    }
    return false;
  }

  void grow(int first, const RowShape& shape) {
    std::vector<int> open{first};
    const auto join = [&](int node, std::optional<RowReductionMember> member) {
      if (!member) return;
      if (!member->is_column_sum) open.push_back(node);
      found_[node] = std::move(member);
    };
    while (!open.empty()) {
      const int node = open.back();
      open.pop_back();
      for (const ValueId input : found_[node]->in_place) {
        if (producer_[input] != no_node) join(producer_[input], as_member(producer_[input], shape));
        if (graph_.values[input].size() != shape.elements()) continue;
        for (const int reader : readers_[input]) {
          const Nest* nest = graph_.nodes[reader].operation->nest();
          if (nest != nullptr && summed_rows(*nest, shape) > 0)
            join(reader, as_follower(reader, input, shape));
        }
      }
      for (const ValueId output : graph_.nodes[node].outputs) {
        for (const int reader : readers_[output]) join(reader, as_follower(reader, output, shape));
      }
    }
  }

  const Graph& graph_;
  const Target& target_;
  const Bidder& bidder_;
  std::vector<int> producer_;
  std::vector<std::vector<int>> readers_;
  RowReductions found_;
  struct Answer {
    OperationPtr operation;
    RowShape shape;
    std::vector<int> inputs;
  };
  mutable std::unordered_multimap<uint64_t, Answer> answers_;
};

}  // namespace

bool fills_card(const RowShape& shape, const Operation& reduction, const Target& target) {
  const Type& largest = *std::ranges::max_element(reduction.inputs, {}, &Type::size);
  const int64_t together = std::min(shape.inner, least_run_bytes / itemsize(largest.dtype));
  const int64_t elements = shape.width * together;
  const int64_t cluster = target.largest_cluster;
  if (elements <= (shape.inner == 1 ? held_elements * cluster : held_elements * 5 / 8)) return true;
  // Reading short runs several times is slower than splitting the reductions. A cluster takes runs twice
  // as long, and gains only while it is half full.
  const bool has_short_runs = shape.inner > together;
  if (has_short_runs && elements > held_elements * std::max<int64_t>(cluster / 4, 1)) return false;
  return 5 * (shape.rows() / together) * (has_short_runs ? std::max<int64_t>(cluster / 2, 1) : 1) >=
         int64_t{2} * target.processors;
}

RowReductions find_row_reductions(const Graph& graph, const Target& target, const Bidder& bidder) {
  return RowReductionFinder(graph, target, bidder).run();
}

}  // namespace weft::gpu
