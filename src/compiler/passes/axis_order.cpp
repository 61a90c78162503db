#include "compiler/passes/axis_order.hpp"

#include <algorithm>
#include <numeric>

#include "ir/analysis.hpp"

namespace weft::compiler {
namespace {

using namespace ir;

AxisOrder row_major(const Shape& shape) {
  AxisOrder plain{shape, std::vector<int>(shape.size())};
  std::iota(plain.order.begin(), plain.order.end(), 0);
  return plain;
}

// An axis whose neighbours are `stride` elements apart, cut wherever one of the boundaries falls inside it.
std::optional<Shape> pieces_of(int64_t size, int64_t stride, const Shape& boundaries) {
  Shape pieces;
  for (const int64_t boundary : boundaries) {
    if (boundary <= stride || boundary >= stride * size) continue;
    if (boundary % stride != 0 || size % (boundary / stride) != 0) return std::nullopt;
    pieces.push_back(size / (boundary / stride));
    size = boundary / stride;
  }
  pieces.push_back(size);
  return pieces;
}

}  // namespace

Shape AxisOrder::strides() const {
  const Shape in_memory = row_major_strides(arranged(shape));
  Shape found(shape.size());
  for (size_t place = 0; place < order.size(); ++place) found[order[place]] = in_memory[place];
  return found;
}

AxisOrder AxisOrder::simplest() const {
  const Shape apart = strides();
  Shape sizes;
  Shape steps;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) continue;
    if (sizes.empty() || steps.back() != apart[axis] * shape[axis]) {
      sizes.push_back(1);
      steps.push_back(0);
    }
    sizes.back() *= shape[axis];
    steps.back() = apart[axis];
  }
  AxisOrder found = row_major(sizes);
  std::ranges::sort(found.order, std::greater(), [&](int axis) { return steps[axis]; });
  return found;
}

AxisOrder with_axis_first(const Shape& shape, int axis) {
  AxisOrder found = row_major(shape);
  std::ranges::stable_partition(found.order, [&](int other) { return other == axis; });
  return found;
}

Expr read_in_order(Builder& builder, const Read& read, const Exprs& subscripts, const AxisOrder& order,
                   ValueId stored, DType dtype) {
  Read seen{.view = read.view};
  for (const Expr subscript : subscripts) seen.subscripts.push_back(builder.to_affine(subscript));
  // Padding is checked along each axis of the view, so those must stay apart.
  if (!read.padded) seen = {.view = {element_count(read.view)}, .subscripts = {flat_address(seen)}};

  struct Piece {
    int64_t size;
    Expr subscript;
  };
  const Shape boundaries = row_major_strides(order.shape);
  const Shape strides = row_major_strides(seen.view);
  if (boundaries.empty()) return {};
  std::vector<std::vector<Piece>> by_axis(boundaries.size());
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    const int64_t size = seen.view[axis];
    const std::optional<Shape> pieces = pieces_of(size, strides[axis], boundaries);
    if (!pieces) return {};
    std::optional<std::vector<Affine>> parts = std::vector{seen.subscripts[axis]};
    if (pieces->size() > 1) {
      const std::optional<Range> range = range_of(builder.draft(), seen.subscripts[axis]);
      if (read.padded && (!range || range->low < 0 || range->high >= size)) return {};
      parts = split_address(builder.draft(), seen.subscripts[axis], *pieces);
      if (!parts) return {};
    }
    int64_t stride = strides[axis] * size;
    for (size_t i = 0; i < pieces->size(); ++i) {
      stride /= (*pieces)[i];
      const auto within =
          std::ranges::find_if(boundaries, [&](int64_t boundary) { return boundary <= stride; });
      by_axis[within - boundaries.begin()].push_back({(*pieces)[i], builder.from_affine((*parts)[i])});
    }
  }
  Shape view;
  Exprs indices;
  for (const std::vector<Piece>& pieces : order.arranged(by_axis)) {
    for (const auto& [size, subscript] : pieces) {
      view.push_back(size);
      indices.push_back(subscript);
    }
  }
  return builder.read(stored, {dtype, order.arranged(order.shape)}, indices, {view, read.padded});
}

Node stored_in_order(const Node& node, const AxisOrder& order) {
  Builder builder;
  const Exprs domain = builder.loops(order.shape);
  const Exprs results = Copier(builder, *node.operation->nest(), domain, same_reads(builder, node)).results();
  std::vector<Type> types = node.operation->outputs;
  for (Type& type : types) type.shape = order.arranged(order.shape);
  return builder.finish(order.arranged(domain), results, types);
}

// Row-major values have no axes of one step in their nests, but a call's orders name them.
Node copy_in_order(ValueId value, const Type& type, const AxisOrder& order) {
  Builder builder;
  const Exprs domain = builder.loops(order.shape);
  return builder.finish(order.arranged(domain), {builder.read(value, type, domain, {order.shape})},
                        {{type.dtype, order.arranged(order.shape)}});
}

Node view_from_order(ValueId stored, const AxisOrder& order, const Type& type) {
  Builder builder;
  const Exprs domain = builder.loops(order.shape);
  const Expr element =
      builder.read(stored, {type.dtype, order.arranged(order.shape)}, order.arranged(domain));
  return builder.finish(domain, {element}, {type});
}

ValueIds add_in_order(Graph& graph, const Node& node, const AxisOrder& order) {
  const ValueIds stored = graph.add(stored_in_order(node, order));
  for (size_t i = 0; i < stored.size(); ++i) {
    graph.nodes.push_back(view_from_order(stored[i], order, node.operation->outputs[i]));
    graph.nodes.back().outputs = {node.outputs[i]};
  }
  return stored;
}

}  // namespace weft::compiler
