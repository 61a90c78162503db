// The types that no back end knows: complex numbers, and the integers besides uint8, int32 and int64.
//
// A Builder takes them like any other, and computes with their parts at once. A complex number is two real
// ones, and such an integer lies in a wider one, or for uint64 in the bits of an int64. In memory, an element
// is one or two of its stored type. So a finished nest reads and computes stored types alone, and its
// derivative is that of a function of real numbers. Only its output, like a tensor or a value of a graph, may
// keep the composite type, which the compiler replaces before its first pass.
#pragma once

#include "ir/builder.hpp"

namespace weft::ir {

/// These take real expressions too.
Expr real_part(Expr z);
Expr imaginary_part(Expr z);
Expr conjugate(Expr z);
/// From two real expressions of one type.
Expr complex_of(Expr real, Expr imaginary);

/// sqrt(x^2 + y^2) without overflow, and with the gradient 0 at the origin.
Expr hypotenuse(Expr x, Expr y);

/// The one or two elements that hold a value of any type in memory, and back.
Exprs stored_parts(Expr value);
Expr from_stored_parts(const Exprs& parts, DType dtype);

bool has_composite_types(const Graph& graph);
/// The same computation on the same bytes.
Graph with_stored_types(Graph graph);
OperationPtr with_stored_types(const OperationPtr& operation);

// For the Builder.

/// The type in which the parts are computed.
constexpr DType part_type(DType dtype) {
  return is_complex(dtype) ? real_type(dtype) : (itemsize(dtype) < 4 ? int32 : int64);
}
Expr read_composite(Builder& builder, ValueId source, const Type& type, Exprs subscripts,
                    const ReadOptions& options);
Expr cast_composite(Expr value, DType dtype);
Expr apply_to_composite(Op op, Expr a, Expr b, Expr c);
Expr apply_to_complex(Op op, Expr a, Expr b);
Expr reduce_composite(Op combine, const Exprs& loops, Expr body);
/// select(index == 0, first, second), for an index of 0 or 1. What both do alike is done once.
Expr interleaved(Expr index, Expr first, Expr second);

}  // namespace weft::ir
