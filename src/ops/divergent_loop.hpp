// A dynamic loop under vmap, whose elements take different numbers of steps.
#pragma once

#include "tensor/state.hpp"

namespace weft::detail {

/// Like `apply_loop`, for a body whose carries all have a first axis of elements, the position too. So have
/// the other inputs that are `batched`. The loop runs until no element has a step left, and an element keeps
/// its carries through the steps that are not its own.
Tensors apply_divergent_loop(const ir::Loop& loop, const Tensors& inputs, const std::vector<bool>& batched,
                             Placement placement);

}  // namespace weft::detail
