// Groups nodes into the phases of a CPU, between which its threads wait for each other.
//
// A node that needs only its own rows of other nodes joins their chain. A thread takes a block of rows
// through a whole chain while they are in its cache, and independent chains run side by side. A small
// network's step is thus two phases: the forward and backward passes, and then the weights' gradients and
// updates.
//
// Promises:  the same schedule for any number of threads. Nodes with large results keep their order, so the
//            arena hardly grows.
#pragma once

#include "backends/cpu/target.hpp"
#include "compiler/bidder.hpp"
#include "compiler/program/schedule.hpp"

namespace weft::cpu {

[[nodiscard]] compiler::Schedule schedule(const ir::Graph& graph, const compiler::Updates& updates,
                                          const Target& target, const compiler::Bidder& bidder);

}  // namespace weft::cpu
