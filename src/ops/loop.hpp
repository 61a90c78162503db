// The Loop operation on tensors, and its gradient.
#pragma once

#include "ops/backward.hpp"
#include "weft/loops.hpp"

namespace weft::detail {

Tensors apply_loop(ir::Loop loop, const Tensors& inputs, Placement placement);

using LoopBody = std::function<Scanned(const Scanned&)>;

/// `scan`, for a loop with the length, the direction and the kind of `form`. Messages name `function`.
Scanned scan_as(std::string_view function, ir::Loop form, const LoopBody& body, const Scanned& inputs);

/// The same over only the first `count` steps, which is an int64 scalar of at most `form.length`.
Scanned scan_first(std::string_view function, const Tensor& count, ir::Loop form, const LoopBody& body,
                   const Scanned& inputs);

/// The gradients of a loop's inputs, by a loop that runs the other way. Each of its steps runs the body again
/// from the carries that the step started with, so only those are kept.
Cotangents through_loop(const Tape::Entry& entry, const Cotangents& arrived, const Wanted& wanted);

}  // namespace weft::detail
