// Which of the updates that go to one place is the largest, or the smallest.
#pragma once

#include "ir/builder.hpp"
#include "weft/tensor.hpp"

namespace weft::detail {

/// Whether `later` takes the place of `earlier`. NaN beats every number, and a tie goes to the earlier.
ir::Expr beats(bool largest, ir::Expr later, ir::Expr earlier);

/// For rows (n,), in range, and updates (n, width): int64 (height, width), with the row of `updates` that
/// wins each element, or -1 where none arrives.
Tensor row_winners(bool largest, const Tensor& rows, const Tensor& updates, int64_t height);

}  // namespace weft::detail
