// The backward pass through a call whose gradient is stated by hand.
#pragma once

#include "ops/backward.hpp"

namespace weft::detail {

/// How many of its first inputs get their gradients from a rule.
size_t stated_gradients(const ir::Call& call);

/// A rule gives values only. Where the reach is wanted too, it comes from the call's definition, or from what
/// a user's rule did with the cotangents.
Cotangents through_rule(const Tape::Entry& entry, const Cotangents& cotangents, const Wanted& wanted);

}  // namespace weft::detail
