#pragma once

#include "ir/builder.hpp"

namespace weft::detail {

/// lgamma(x) less Stirling's (x - 1/2) log x - x + log(2 pi) / 2. It is exact from 10 on, and within 1e-3
/// from 1.
ir::Expr stirling_remainder(ir::Expr x);

}  // namespace weft::detail
