// From weft's operations to ONNX's.
#pragma once

#include "ir/graph.hpp"
#include "onnx/export/draft.hpp"
#include "ops/standard.hpp"

namespace weft::onnx {

/// A trace does not say whether a pooling rounds its number of windows up, and at some sizes both ways agree.
/// These are the windows (taps, stride, dilation, padding) that were seen to round up at any size.
using RoundingUp = std::set<Ints>;

struct Lowering {
  Draft& draft;
  const detail::StandardFunctions& standard;
  RoundingUp& rounding_up;

  /// Values have the right elements in any shape. A half type may also come as float32.
  Arrays graph(const ir::Graph& traced, const Arrays& inputs);
  Arrays operation(const ir::OperationPtr& operation, const Arrays& inputs);
  /// With the operator for the whole call, or else empty.
  Arrays call(const ir::Operation& operation, const Arrays& inputs);
  Arrays loop(const ir::Operation& operation, const Arrays& inputs);
  Arrays dynamic_loop(const ir::Loop& loop, const Arrays& inputs);
};

/// For a nest without a merge rule.
Arrays lower_nest(Draft& draft, const ir::OperationPtr& operation, const Arrays& inputs);

/// Any primitive from `cast` on, of operands that broadcast.
Array lower_primitive(Draft& draft, ir::Op op, DType result, const Arrays& operands);
/// Also of -0.
Array has_sign(Draft& draft, const Array& x);

[[noreturn]] void cannot_export(std::string_view what);

}  // namespace weft::onnx
