// Complex tensors as real ones, with a last axis that holds the two parts.
#pragma once

#include "core/type.hpp"
#include "tensor/apply.hpp"

namespace weft::detail {

/// A real tensor is passed on.
inline Tensor in_pairs(const Tensor& x) {
  return is_complex(x.dtype()) ? reinterpreted(x, stored_type(type_of(x))) : x;
}

/// The way back, if `original` is complex.
inline Tensor out_of_pairs(const Tensor& x, const Tensor& original) {
  return is_complex(original.dtype()) ? reinterpreted(x, {complex_type(x.dtype()), original.shape()}) : x;
}

}  // namespace weft::detail
