// Forward mode: each operation gives its results their tangents as it runs, so nothing is kept.
#pragma once

#include "tensor/context.hpp"
#include "weft/tree.hpp"

namespace weft::detail {

/// The function's results and their tangents. It is made of ordinary operations, so it can be transformed
/// again.
Duals pushed_through(const FlatFunction& function, const Duals& inputs);

}  // namespace weft::detail
