// The Loop operation on tensors, and its gradient.
#pragma once

#include "ops/backward.hpp"

namespace weft::detail {

Tensors apply_loop(ir::Loop loop, const Tensors& inputs, Placement placement);

/// The gradients of a loop's inputs, by a loop that runs the other way. Each of its steps runs the body again
/// from the carries that the step started with, so only those are kept.
Cotangents through_loop(const Tape::Entry& entry, const Cotangents& arrived, const Wanted& wanted);

}  // namespace weft::detail
