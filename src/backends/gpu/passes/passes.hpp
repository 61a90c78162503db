// The passes from Graph to Graph that only a GPU has. pipeline.cpp lists them in order.
#pragma once

#include "backends/gpu/target.hpp"
#include "compiler/bidder.hpp"

namespace weft::gpu {

/// A loop's body without calls, views or dead code.
[[nodiscard]] ir::Graph plain_body(const ir::Loop& loop);

/// Takes a running sum out of a loop, if the back end then bids for the loop. The gradient of a scan has one
/// for each weight, and it is all that joins the rows of a batch.
///
///   before:  in each step,  dw[j,k] = dw[j,k] + sum(n: g[n,j] * h[n,k])
///   after:   the loop stacks g;  dw[j,k] = sum(t, n: g[t,n,j] * h[t,n,k])
[[nodiscard]] ir::Graph defer_sums(ir::Graph graph, const compiler::Bidder& bidder);

/// Computes the start of a large slice apart, where it comes from data, as a batch's does. A GPU can then
/// read through the slice late in a step without holding up the update of the Variable that the start came
/// from.
[[nodiscard]] ir::Graph hoist_offsets(ir::Graph graph);

/// Computes the equal parts of a large join along the last loop where they are joined, as a rotary
/// embedding's halves are.
///
///   before:  a[i,j<32] = f(i,j);  y[i,l<64] = a[pad(i, l)] + b[pad(i, l - 32)]
///   after:   y[i,h<2,j<32] = select(h == 0, f(i,j), 0) + select(h == 1, b[i,j], 0)
[[nodiscard]] ir::Graph inline_parts(ir::Graph graph);

/// Takes a few elements out of a large value at once, as a loss takes each label's logit, so that their
/// reader does not keep the value from being overwritten.
[[nodiscard]] ir::Graph hoist_picks(ir::Graph graph);

/// `absorb_views`, and a reduction also reads through a gather that is all it waits for.
[[nodiscard]] ir::Graph absorb_views_and_gathers(ir::Graph graph, const compiler::Bidder& bidder);

/// That and `inline_producers`, for a pass that has added copies and views.
[[nodiscard]] ir::Graph fuse_again(ir::Graph graph, const compiler::Bidder& bidder);

/// Evaluates a large elementwise value again in its readers, where that moves fewer bytes.
///
///   before:  y = relu(x * a[c] + b[c]);  g = where(y > 0, dy, 0);  s[c] = sum(n: g * x);  dx = f(g, x)
///   after:   s and dx read only x and dy
[[nodiscard]] ir::Graph recompute_large(ir::Graph graph, const compiler::Bidder& bidder);

/// Whether a reduction should keep its rule: its definition would read long rows from memory several times.
bool gains_from_one_pass(const ir::OperationPtr& operation, const Target& target);

/// Takes independent reductions in one pass, as one that carries their values, if they read the same large
/// input, or are short and have the same reader, as the terms of a shared weight's gradient do.
///
///   before:  a[p,c] = sum(n: x[p,n,c]);  b[p,c] = sum(n: x[p,n,c] * y[p,n,c])
///   after:   (a[p,c], b[p,c]) = add_add(n: x[p,n,c], x[p,n,c] * y[p,n,c])
[[nodiscard]] ir::Graph join_reductions(ir::Graph graph, const Target& target,
                                        const compiler::Bidder& bidder);

/// Takes large sums over the same pairs in one pass, if their terms have much in common, as the two gradients
/// of a kernel sum do. Each may run over either side.
///
///   before:  da[i,d] = sum(j: f(i,j) * u(i,j,d));  db[j,d] = sum(i: f(i,j) * v(i,j,d))
///   after:   a `calls::PairSums` gives the totals of parts, which da and db add up
[[nodiscard]] ir::Graph join_pair_sums(ir::Graph graph, const Target& target, const compiler::Bidder& bidder);

/// Pads a large product for tensor cores, which are up to nine times slower on rows that do not start on
/// multiples of 16 bytes.
///
///   before:  y[i,j] = sum(k: x[i,k] * w[j,k]), for 50257 j
///   after:   t[i,j] = sum(k: x[i,k] * v[j,k]), for 50304 j, where v is w among zeros; y's readers read t
///
/// Needs:     producers inlined, reductions hoisted.
[[nodiscard]] ir::Graph align_products(ir::Graph graph, const compiler::Bidder& bidder);

/// Lays out the operands of calls as their libraries ask. A nest then stores its results in the order of its
/// largest input, so that a network of convolutions is channels-last from its first to its last.
///
/// Needs:     views absorbed and producers inlined; it leaves them so.
[[nodiscard]] ir::Graph propagate_layouts(ir::Graph graph, const compiler::Bidder& bidder);

/// Copies an input of a large reduction so that a GPU's lanes, which lie along the domain's last loop, read
/// neighbouring elements of it.
[[nodiscard]] ir::Graph transpose_inputs(ir::Graph graph, const Target& target,
                                         const compiler::Bidder& bidder);

/// Splits a long reduction with few results into partial ones, so that it can fill the card.
[[nodiscard]] ir::Graph split_reductions(ir::Graph graph, const Target& target,
                                         const compiler::Bidder& bidder);

/// Puts the loop that has `rows` steps first in each nest. A chain that works column by column then works row
/// by row, and can share a launch. `other_row_counts` gives the counts that are worth trying.
[[nodiscard]] ir::Graph lead_with_rows(ir::Graph graph, int64_t rows, const compiler::Bidder& bidder);
[[nodiscard]] Shape other_row_counts(const ir::Graph& graph);

/// Joins or cuts the first loops of each small nest, so that it has the rows of the nest that it waits for
/// longest: tokens after a layer, and samples after attention's scores. Nothing if no nest changes.
[[nodiscard]] std::optional<ir::Graph> follow_rows(const ir::Graph& graph, const compiler::Bidder& bidder);

/// Restates each scatter-add as a sort and sums over segments, which keep a fixed order. Likewise for each
/// `calls::UpdateRows`, which then only stores rows, and has the same update for all entries with one row,
/// and for each `calls::ScatterExtremes`. In the fast mode, narrow rows are added atomically instead.
///
/// Needs:     producers inlined.
[[nodiscard]] ir::Graph sum_segments(ir::Graph graph, const Target& target,
                                     const compiler::Numerics& numerics);

/// Makes the atomic additions and small stores that `sum_segments` leaves compute their own entries.
[[nodiscard]] ir::Graph inline_entries(ir::Graph graph);

}  // namespace weft::gpu
