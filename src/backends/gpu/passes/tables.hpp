// Shorthand for passes that restate an operation as several small nests.
#pragma once

#include "ir/builder.hpp"

namespace weft::gpu {

/// One nest of a graph, under construction.
class TableBuilder : public ir::Builder {
 public:
  TableBuilder(ir::Graph& graph, const Shape& shape) : i(loops(shape)), graph_(graph), shape_(shape) {}

  /// In the shape of `options.view`, or else its own.
  ir::Expr at(ir::ValueId value, const ir::Exprs& subscripts, const ir::ReadOptions& options = {}) {
    return read(value, graph_.values[value], subscripts, options);
  }
  /// An element of a table of integers, as a subscript.
  ir::Expr position(ir::ValueId table, ir::Expr place) {
    return cast(at(table, {place}, {Shape{graph_.values[table].size()}}), int64);
  }

  ir::ValueId store(ir::Expr value, DType dtype) {
    return graph_.add(finish(i, {cast(value, dtype)}, {{dtype, shape_}}))[0];
  }
  ir::ValueId store(ir::Expr value) { return store(value, value.dtype()); }

  const ir::Exprs i;  // its domain

 private:
  ir::Graph& graph_;
  Shape shape_;
};

/// The matrix, seen in that shape, with the last update of each row in its place.
inline ir::ValueId with_rows_stored(ir::Graph& graph, ir::ValueId matrix, const Shape& view, ir::ValueId rows,
                                    ir::ValueId updates) {
  TableBuilder b(graph, view);
  const ir::Expr k = b.loop(graph.values[rows].size());
  const ir::Expr entry = b.reduce(ir::Op::max, {k}, select(b.position(rows, k) == b.i[0], k, -1));
  const ir::Expr update = b.at(updates, {entry, b.i[1]}, {.padded = true});
  return graph.add(
      b.finish(b.i, {select(entry >= 0, update, b.at(matrix, b.i, {view}))}, {graph.values[matrix]}))[0];
}

/// Adds a call of that kind, on inputs of its definition's types.
inline ir::ValueIds add_call(ir::Graph& graph, ir::CallKind kind, ir::Graph definition, ir::ValueIds inputs) {
  std::vector<Type> taken = definition.types_of(definition.inputs),
                    given = definition.types_of(definition.outputs);
  ir::Call call{std::move(kind), std::make_shared<const ir::Graph>(std::move(definition))};
  return graph.add({make_operation(std::move(call), std::move(taken), std::move(given)), std::move(inputs)});
}

/// Adds a node that gives the node's one output the elements of `value`, which `simplify` then drops.
inline void replace_with(ir::Graph& graph, const ir::Node& node, ir::ValueId value) {
  graph.set_origin(value, graph.origin_of(node.outputs[0]));
  graph.nodes.push_back(ir::copy_node(value, graph.values[value], node.operation->outputs[0].shape));
  graph.nodes.back().outputs = node.outputs;
}

}  // namespace weft::gpu
