#pragma once

#include "compiler/program/schedule.hpp"

namespace weft::gpu {

/// Gives a nest's result the memory of an input that dies there, and that is read only at the element being
/// stored. So the gradient of a loss takes the place of its logits.
void overwrite_spent_inputs(compiler::Schedule& schedule, const compiler::Bidder& bidder);

}  // namespace weft::gpu
