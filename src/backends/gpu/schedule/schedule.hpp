// Groups nodes into launches.
//
// On a GPU a launch that waits for another costs about 2 us, more than most of a small model's nodes. So a
// node joins the phase of those that it reads from when it only needs its own row of them, or when they are
// so tiny that every block can compute them again. Nodes of one phase share a launch. A program that one
// block gets through sooner than that is persistent: a single kernel, which also repeats by itself.
//
// The members of a row reduction join each other in the same way, but no other nodes.
#pragma once

#include "backends/gpu/target.hpp"
#include "compiler/bidder.hpp"
#include "compiler/program/schedule.hpp"

namespace weft::gpu {

[[nodiscard]] compiler::Schedule schedule(const ir::Graph& graph, const compiler::Updates& updates,
                                          const Target& target, const compiler::Bidder& bidder,
                                          bool may_persist);

}  // namespace weft::gpu
