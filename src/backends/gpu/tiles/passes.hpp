// The passes that give work to tensor cores. Each leaves a `calls::Tiles`.
#pragma once

#include "backends/gpu/target.hpp"
#include "compiler/bidder.hpp"

namespace weft::gpu {

inline bool uses_tensor_cores(const Target& target, const compiler::Numerics& numerics) {
  return target.tensor_cores != TensorCores::none && numerics.mode != MathMode::pedantic;
}

/// Whether a card can run that call of attention, as `ir::whole_attention` states it, without its tables.
bool can_stream(const ir::Operation& attention, const Target& target, const compiler::Numerics& numerics);

/// Gives that definition to each such call for which no library bids.
[[nodiscard]] ir::Graph restate_attention(ir::Graph graph, const Target& target,
                                          const compiler::Bidder& bidder);

/// Where the result of a short product goes through elementwise functions and reductions into other products,
/// computes it again in each kernel that needs it, if that is faster than storing it or if it is huge.
///
///   before:  s = q @ k.T;  p = softmax(f(s));  o = p @ v;  and their gradients
///   after:   one kernel gives o, one the gradient of q, and one those of k and v
///
/// Needs:     calls expanded, dead code removed.
[[nodiscard]] ir::Graph stream_tables(ir::Graph graph, const Target& target, const compiler::Bidder& bidder);

/// Offers the back end narrow layers, with all that works row by row between them and the gradients of their
/// weights, as a call whose tiles are still to be chosen.
///
/// Needs:     producers inlined, reductions hoisted.
[[nodiscard]] ir::Graph offer_row_networks(ir::Graph graph, const Target& target,
                                           const compiler::Bidder& bidder);

/// Offers the back end each large product with the elementwise nests that follow it and their sums down the
/// columns, and each large product of float32, as a call whose tiles are still to be chosen.
///
/// Needs:     producers inlined, reductions hoisted.
/// Skips:     the nests that give the last `updates` outputs.
[[nodiscard]] ir::Graph offer_products(ir::Graph graph, size_t updates, const Target& target,
                                       const compiler::Bidder& bidder);

/// For a call that either offers: its definition, with our kernel in it.
ir::Graph with_tiles(const ir::Operation& offered, const Target& target);

}  // namespace weft::gpu
