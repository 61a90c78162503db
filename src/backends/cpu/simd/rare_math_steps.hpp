#pragma once

#include "backends/cpu/interpreter/step.hpp"

namespace weft::cpu {

/// out = op(a, b) for `count` floating elements, where `math_step` has no form of it. Otherwise null.
Plain rare_math(ir::Op op, DType dtype);

}  // namespace weft::cpu
