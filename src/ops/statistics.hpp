// Statistics that one pass can take, as reductions that carry several values. Each must be the only reduction
// of its nest.
#pragma once

#include "ir/builder.hpp"

namespace weft::detail {

struct Deviations {
  ir::Expr mean;
  ir::Expr squares;  // the sum of the squared deviations from it
};

/// A large mean costs no accuracy.
Deviations deviations(const ir::Exprs& loops, ir::Expr x);

/// Its derived gradient is NaN where the greatest term is infinite.
ir::Expr log_sum_exp(const ir::Exprs& loops, ir::Expr x);

}  // namespace weft::detail
