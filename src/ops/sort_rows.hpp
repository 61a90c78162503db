#pragma once

#include "ir/calls.hpp"
#include "weft/tensor.hpp"

namespace weft::detail {

/// The call on a matrix.
Tensor sort_rows(const Tensor& keys, ir::calls::Sort sort);

}  // namespace weft::detail
