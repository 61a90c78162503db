// What flows back to a tensor: its gradient, and which of its elements that reaches. See ir/reach.hpp.
//
// The reach is only computed on the way to a slope that can be infinite, and is free wherever nothing masks.
// It is not followed through a gradient that is stated by hand, nor through a matrix product behind a mask,
// where that would cost a pass of its own. There, the zeros of the gradient are taken for unreached.
#pragma once

#include <vector>

#include "tensor/state.hpp"

namespace weft::detail {

struct Cotangent {
  Tensor value;  // undefined if nothing flows
  /// Zero where the gradient does not reach; undefined if it reaches everywhere.
  Tensor reach;
  /// False once the gradient's own zeros have stood in for the reach.
  bool is_exact = true;

  bool defined() const { return value.defined(); }
  bool is_everywhere() const { return value.defined() && !reach.defined(); }
};
using Cotangents = std::vector<Cotangent>;

/// A gradient whose zeros stand in for its reach.
inline Cotangent by_its_zeros(const Tensor& value) { return {value, value, false}; }

/// Cotangents that a caller gives. If there are several numbers, their zeros choose among the results, as for
/// a row of a Jacobian.
Cotangents as_given(const Tensors& cotangents);
Tensors values_of(const Cotangents& cotangents);

/// Adds `more`, which is as large as `shape`. Unless `keeps_reach`, the reach of the sum will not be used.
void add_to(Cotangent& total, const Cotangent& more, const Shape& shape, bool keeps_reach);

}  // namespace weft::detail
