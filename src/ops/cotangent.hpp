// What flows back to a tensor: its gradient, and which of its elements that reaches. See ir/reach.hpp.
//
// The reach is only followed on the way to a slope that can be infinite, and is free wherever nothing masks.
#pragma once

#include <vector>

#include "tensor/state.hpp"

namespace weft::detail {

struct Cotangent {
  Tensor value;  // undefined if nothing flows
  /// Zero where the gradient does not reach; undefined if it reaches everywhere.
  Tensor reach;
  /// False where no infinite slope lies ahead. Every zero then counts as unreached.
  bool is_followed = true;

  bool defined() const { return value.defined(); }
  bool has_reach() const { return value.defined() && is_followed; }
  bool is_everywhere() const { return has_reach() && !reach.defined(); }
};
using Cotangents = std::vector<Cotangent>;

inline Cotangent by_its_zeros(const Tensor& value) { return {value, {}, false}; }

/// Its reach as a tensor, also where that is everywhere or nowhere. `like` is what it flows to.
Tensor reach_tensor(const Cotangent& flow, const Tensor& like);

/// Cotangents that a caller gives. If there are several numbers, their zeros choose among the results, as for
/// a row of a Jacobian.
Cotangents as_given(const Tensors& cotangents);
Tensors values_of(const Cotangents& cotangents);

/// What either of two reaches of one type reaches.
Tensor either_reach(const Tensor& a, const Tensor& b);

/// Adds `more`, which has the bytes of that type. Unless `keeps_reach`, the reach of the sum will not be
/// used.
void add_to(Cotangent& total, const Cotangent& more, const Type& type, bool keeps_reach);

}  // namespace weft::detail
