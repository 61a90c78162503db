// Values that are stored with their axes in another order, and the nests that read and write them.
#pragma once

#include <optional>
#include <vector>

#include "ir/builder.hpp"

namespace weft::compiler {

/// A value seen in some shape, whose axes lie in memory in `order`, outermost first.
struct AxisOrder {
  Shape shape;
  std::vector<int> order;

  /// From one item for each axis to the same items in memory's order.
  template <class T>
  std::vector<T> arranged(const std::vector<T>& items) const {
    std::vector<T> found;
    for (const int axis : order) found.push_back(items[axis]);
    return found;
  }
  /// The strides of the axes, in elements.
  Shape strides() const;
  /// The same arrangement of elements with the fewest axes. Row-major has at most one.
  AxisOrder simplest() const;
};

/// The order in which one axis has moved to the front.
AxisOrder with_axis_first(const Shape& shape, int axis);

/// The same element as `read` at `subscripts`, from `stored`, which holds the value in that order. Empty if
/// affine subscripts cannot name it.
ir::Expr read_in_order(ir::Builder& builder, const ir::Read& read, const ir::Exprs& subscripts,
                       const AxisOrder& order, ir::ValueId stored, DType dtype);

/// The nest with its domain's loops in that order, and without output values. `order.shape` is the domain.
ir::Node stored_in_order(const ir::Node& node, const AxisOrder& order);

/// The nest that copies a row-major value of `type` into that order, without an output value.
ir::Node copy_in_order(ir::ValueId value, const Type& type, const AxisOrder& order);

/// The view that gives a value of `type` back from `stored`.
ir::Node view_from_order(ir::ValueId stored, const AxisOrder& order, const Type& type);

/// Adds `stored_in_order`, and views that define the node's own outputs. Returns the stored values.
ir::ValueIds add_in_order(ir::Graph& graph, const ir::Node& node, const AxisOrder& order);

}  // namespace weft::compiler
