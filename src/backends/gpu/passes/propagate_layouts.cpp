// A value that is stored in another order keeps a view that defines it as it was. Whatever can read the
// stored value does so; the view stays, as a copy, only for the rest.
#include <algorithm>
#include <map>
#include <numeric>
#include <utility>

#include "backends/gpu/passes/passes.hpp"
#include "compiler/passes/axis_order.hpp"
#include "compiler/passes/passes.hpp"
#include "compiler/passes/rewrite.hpp"
#include "ir/contraction.hpp"

namespace weft::gpu {
namespace {

using namespace ir;
using namespace compiler;

constexpr int64_t view_alignment = 16;

// The loops in the order in which the address runs through memory. One that it ignores follows the loop
// before it.
std::vector<int> by_stride(const Shape& strides, int rank) {
  Shape keys(rank);
  for (int loop = 0; loop < rank; ++loop)
    keys[loop] = strides[loop] != 0 ? std::abs(strides[loop]) : (loop > 0 ? keys[loop - 1] : INT64_MAX);
  std::vector<int> order(rank);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](int loop) { return keys[loop]; });
  return order;
}

// Sums then run through the read's memory too.
Node with_sums_along(Node node, const Shape& strides) {
  Nest nest = *node.operation->nest();
  for (Reduction& reduction : nest.reductions)
    std::ranges::stable_sort(reduction.loops, std::greater(),
                             [&](int loop) { return std::abs(strides[loop]); });
  node.operation = make_operation(std::move(nest), node.operation->inputs, node.operation->outputs);
  return NestRewriter(node).finish();
}

bool is_dense_in(const Layout& layout, const AxisOrder& order) {
  const Shape strides = order.strides();
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    if (layout.shape[axis] > 1 && layout.strides[axis] != strides[axis]) return false;
  }
  return layout.offset == 0;
}

bool is_usable_view(const Layout& layout, const AxisOrder& order, DType dtype) {
  const auto is_whole = [&](int64_t elements) { return elements * itemsize(dtype) % view_alignment == 0; };
  for (const int axis : order.order) {
    const int64_t stride = layout.strides[axis];
    if (axis == order.order.back() ? stride != 1 : stride <= 0 || !is_whole(stride)) return false;
  }
  return is_whole(layout.offset);
}

// The array that the layout describes, as a value of its own.
Node unpacked(ValueId value, const Type& type, const Layout& layout) {
  Builder builder;
  const Exprs domain = builder.loops(layout.shape);
  Expr address = builder.integer(layout.offset);
  for (size_t axis = 0; axis < domain.size(); ++axis) address = address + domain[axis] * layout.strides[axis];
  return builder.finish(domain, {builder.read(value, type, {address}, {Shape{type.size()}})},
                        {{type.dtype, layout.shape}});
}

// A conversion to a narrower type, of a whole input that it reads in another order.
bool converts_a_permutation(const Operation& operation) {
  const Nest& nest = *operation.nest();
  return nest.results.size() == 1 && nest.code[nest.results[0]].op == Op::read && nest.reads.size() == 1 &&
         !nest.reads[0].padded && !is_view(operation) &&
         operation.inputs[0].size() == operation.outputs[0].size() &&
         strided_address(nest, nest.reads[0]).indirect.empty();
}

// For each value, whether it is a matrix that is only ever read element by element as its transpose.
std::vector<bool> read_transposed(const Graph& graph) {
  std::vector<bool> found = output_flags(graph);
  found.flip();
  for (const Node& node : graph.nodes) {
    const Nest* nest = node.operation->nest();
    const bool is_matrix = nest != nullptr && nest->rank == 2 && nest->reductions.empty();
    for (const ValueId input : node.inputs) found[input] = found[input] && is_matrix;
    for (size_t i = 0; is_matrix && i < nest->reads.size(); ++i) {
      if (strided_address(*nest, nest->reads[i]).strides != Shape{1, nest->extents[0]})
        found[node.inputs[nest->reads[i].input]] = false;
    }
  }
  return found;
}

class Follower {
 public:
  Follower(Graph& graph, const Bidder& bidder)
      : graph_(graph),
        bidder_(bidder),
        is_output_(output_flags(graph)),
        is_read_transposed_(read_transposed(graph)) {}

  void run() {
    for (const Node& node : std::exchange(graph_.nodes, {})) {
      const bool is_call = node.operation->call() != nullptr;
      if (const auto constraints =
              is_call ? bidder_.layout_constraints(*node.operation) : std::vector<LayoutConstraint>();
          !constraints.empty()) {
        add_call(node, constraints);
      } else if (node.operation->nest() != nullptr) {
        add_nest(node);
      } else {
        graph_.nodes.push_back(node);
      }
    }
  }

 private:
  struct Stored {
    ValueId value;
    AxisOrder order;
  };

  void keep(const Node& node) {
    if (is_view(*node.operation) && node.inputs.size() == 1 &&
        node.operation->inputs[0].dtype == node.operation->outputs[0].dtype)
      views_[node.outputs[0]] = node;
    graph_.nodes.push_back(node);
  }

  void note(ValueId value, ValueId stored, const AxisOrder& order) {
    if (!graph_.origin_of(stored)) graph_.set_origin(stored, graph_.origin_of(value));
    if (AxisOrder simplest = order.simplest(); simplest.shape.size() > 1)
      stored_[value] = {stored, std::move(simplest)};
    Node view = view_from_order(stored, order, graph_.values[value]);
    view.outputs = {value};
    keep(view);
  }

  // The node, reading the stored values wherever it can. Those that it now reads are added to `reached`.
  Node reading_stored(Node node, ValueIds& reached) const {
    for (const ValueId input : ValueIds(node.inputs)) {
      if (stored_.contains(input)) node = with_loops_cut(node, input, stored_.at(input).order.shape);
    }
    NestRewriter rewriter(node);
    const Copier::ReadRule plain = same_reads(rewriter.builder(), node);
    return rewriter.finish([&](const Read& read, const Exprs& subscripts) {
      const auto found = stored_.find(node.inputs[read.input]);
      if (found == stored_.end()) return plain(read, subscripts);
      const auto& [value, order] = found->second;
      const Expr element =
          read_in_order(rewriter.builder(), read, subscripts, order, value, graph_.values[value].dtype);
      if (element) reached.push_back(value);
      return element ? element : plain(read, subscripts);
    });
  }

  void add_nest(const Node& original) {
    ValueIds reached;
    const bool reads_stored =
        std::ranges::any_of(original.inputs, [&](ValueId input) { return stored_.contains(input); });
    const Node node = reads_stored ? reading_stored(original, reached) : original;
    if (is_for_library(original, bidder_))
      return add_product(is_for_library(node, bidder_) ? node : original);
    if (converts_a_permutation(*node.operation)) reached = node.inputs;
    if (reached.empty() || match_contraction(*node.operation->nest())) return keep(node);

    // The largest input leads, and of equals one that is stored in order.
    const Nest& nest = *node.operation->nest();
    const auto is_reached = [&](const Read& read) {
      return std::ranges::count(reached, node.inputs[read.input]) > 0;
    };
    const auto leader = std::ranges::max_element(nest.reads, {}, [&](const Read& read) {
      return std::pair(element_count(read.view), is_reached(read));
    });
    if (leader == nest.reads.end() || !is_reached(*leader)) return keep(node);
    const Shape strides = strided_address(nest, *leader).strides;
    const Node summing = with_sums_along(node, strides);
    const AxisOrder order{{nest.domain().begin(), nest.domain().end()}, by_stride(strides, nest.rank)};
    if (std::ranges::is_sorted(order.order) ||
        std::ranges::any_of(node.outputs, [&](ValueId value) { return is_output_[value]; })) {
      return keep(summing);
    }
    add_turned(summing, order);
  }

  void add_turned(const Node& node, const AxisOrder& order) {
    Node turned = stored_in_order(node, order);
    const bool is_same = is_reshape(*turned.operation);
    const ValueIds stored = is_same ? turned.inputs : graph_.add(std::move(turned));
    for (size_t i = 0; i < stored.size(); ++i) note(node.outputs[i], stored[i], order);
  }

  // A library writes a product's transpose as readily as the product.
  void add_product(const Node& node) {
    const Nest& nest = *node.operation->nest();
    if (nest.rank != 2 || node.outputs.size() != 1 || !is_read_transposed_[node.outputs[0]])
      return keep(node);
    const AxisOrder order = with_axis_first({nest.extents[0], nest.extents[1]}, 1);
    bidder_.bids(*stored_in_order(node, order).operation) ? add_turned(node, order) : keep(node);
  }

  // Where the value lies in another, if it is a view of that.
  std::optional<std::pair<ValueId, Layout>> source_of(ValueId value, const AxisOrder& order) const {
    const auto found = views_.find(value);
    if (found == views_.end()) return std::nullopt;
    Builder builder;
    const Exprs indices = builder.loops(order.shape);
    const std::optional<Located> located = locate(builder, found->second, order.shape, indices);
    if (!located) return std::nullopt;
    const Nest& view = *located->node.operation->nest();
    const Expr element =
        Copier(builder, view, located->indices, same_reads(builder, located->node))(view.results[0]);
    const Strided address = strided_address(builder.draft(), builder.draft().read_at(element.id));
    Layout layout{order.shape, order.strides(), address.offset};
    for (size_t axis = 0, loop = 0; axis < order.shape.size(); ++axis) {
      if (order.shape[axis] != 1) layout.strides[axis] = address.strides[loop++];
    }
    return {{found->second.inputs[0], layout}};
  }

  std::pair<ValueId, Layout> supply(ValueId value, const Type& type, const AxisOrder& order,
                                    bool takes_views) {
    const Layout dense{order.shape, order.strides()};
    if (const auto source = source_of(value, order)) {
      const bool is_whole =
          graph_.values[source->first].size() == type.size() && is_dense_in(source->second, order);
      if (is_whole) return {source->first, dense};
      if (takes_views && is_usable_view(source->second, order, type.dtype)) return *source;
    }
    if (order.simplest().shape.size() <= 1) return {value, dense};
    ValueIds reached;
    return {graph_.add(reading_stored(copy_in_order(value, type, order), reached))[0], dense};
  }

  void add_call(const Node& node, const std::vector<LayoutConstraint>& constraints) {
    const Operation& operation = *node.operation;
    const auto order_of = [&](size_t operand, const Type& type) {
      const std::vector<int>& order = constraints[operand].order;
      return order.empty() ? with_axis_first(type.shape, 0) : AxisOrder{type.shape, order};
    };
    Call call = *operation.call();
    Graph definition;
    ValueIds inputs;
    ValueIds arguments;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const Type& type = operation.inputs[i];
      const auto [value, layout] =
          supply(node.inputs[i], type, order_of(i, type), constraints[i].takes_views);
      inputs.push_back(value);
      call.layouts.push_back(layout);
      const Type given = graph_.values[value];
      arguments.push_back(definition.add(unpacked(definition.add_input(given), given, layout))[0]);
    }
    std::vector<AxisOrder> orders;
    for (const ValueId result : definition.splice(*call.definition, arguments)) {
      const Type& type = operation.outputs[orders.size()];
      const AxisOrder& order = orders.emplace_back(order_of(inputs.size() + orders.size(), type));
      call.layouts.push_back({order.shape, order.strides()});
      definition.outputs.push_back(definition.add(copy_in_order(result, type, order))[0]);
    }
    std::vector<Type> outputs = definition.types_of(definition.outputs);
    call.definition = std::make_shared<const Graph>(std::move(definition));
    const ValueIds stored =
        graph_.add({make_operation(std::move(call), graph_.types_of(inputs), std::move(outputs)), inputs});
    for (size_t i = 0; i < stored.size(); ++i) note(node.outputs[i], stored[i], orders[i]);
  }

  Graph& graph_;
  const Bidder& bidder_;
  std::vector<bool> is_output_;
  std::vector<bool> is_read_transposed_;
  std::map<ValueId, Stored> stored_;
  std::map<ValueId, Node> views_;
};

}  // namespace

Graph propagate_layouts(Graph graph, const Bidder& bidder) {
  const auto is_bid = [&](const Node& node) { return is_for_library(node, bidder); };
  if (!bidder.wants_layouts || std::ranges::none_of(graph.nodes, is_bid)) return graph;
  Follower(graph, bidder).run();
  return fuse_again(std::move(graph), bidder);
}

}  // namespace weft::gpu
