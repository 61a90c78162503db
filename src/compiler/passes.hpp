// The passes from Graph to Graph. pipeline.cpp lists them in order.
#pragma once

#include "compiler/backend.hpp"
#include "ir/graph.hpp"

namespace weft::compiler {

/// Replaces each named call that the back end does not bid for by its definition, and removes what only
/// transformations need: stop_gradient.
[[nodiscard]] ir::Graph expand_calls(const ir::Graph& graph, const Target& target);

/// Drops the nodes that no output needs, and likewise the carries, slices and invariants of loops.
[[nodiscard]] ir::Graph remove_dead_code(ir::Graph graph);

/// Computes equal values once, and drops reshapes and whatever no output needs.
[[nodiscard]] ir::Graph simplify(ir::Graph graph);

/// A loop's body without calls, views or dead code.
[[nodiscard]] ir::Graph plain_body(const ir::Loop& loop);

/// Takes a running sum out of a loop, if the back end then bids for the loop. The gradient of a scan has one
/// for each weight, and it is all that joins the rows of a batch.
///
///   before:  in each step,  dw[j,k] = dw[j,k] + sum(n: g[n,j] * h[n,k])
///   after:   the loop stacks g;  dw[j,k] = sum(t, n: g[t,n,j] * h[t,n,k])
[[nodiscard]] ir::Graph defer_sums(ir::Graph graph, const Target& target);

/// Gives a reduction a nest of its own where it would be repeated, or would share its nest with another.
///
///   before:  y[i,j] = x[i,j] / sum(k: x[i,k])
///   after:   t[i] = sum(k: x[i,k]);  y[i,j] = x[i,j] / t[i]
///
/// Promises:  at most one outer reduction a nest, and no table larger than the nest's inputs or outputs.
[[nodiscard]] ir::Graph hoist_reductions(ir::Graph graph, const Target& target);

/// Where a reduction would be repeated many times but its table is too large to hoist, stores that table for
/// a block of rows at a time, in a loop.
///
///   before:  dx[i,k] = sum(j: exp(sum(l: x[i,l] * y[j,l])) * y[j,k])
///   after:   for some rows i at a time:
///            t[i,j] = exp(sum(l: x[i,l] * y[j,l]));  dx[i,k] = sum(j: t[i,j] * y[j,k])
///
/// Needs:     reductions hoisted.
[[nodiscard]] ir::Graph block_reductions(ir::Graph graph, const Target& target);

/// Computes the start of a large slice apart, where it comes from data, as a batch's does. A GPU can then
/// read through the slice late in a step without holding up the update of the Variable that the start came
/// from.
[[nodiscard]] ir::Graph hoist_offsets(ir::Graph graph, const Target& target);

/// Reads through transposes, slices, broadcasts and constants instead of storing them.
[[nodiscard]] ir::Graph absorb_views(ir::Graph graph, const Target& target);

/// Evaluates an elementwise value where it is read, if it is read in one place.
///
///   before:  t[i,j] = exp(x[i,j]);  y[i] = sum(j: t[i,j])
///   after:   y[i] = sum(j: exp(x[i,j]))
///
/// Needs:     dead code removed.
/// Skips:     the factors of a matrix product, what a library reads, and costly values that are read many
/// times over.
[[nodiscard]] ir::Graph inline_producers(ir::Graph graph, const Target& target);

/// `absorb_views` and `inline_producers`, for a pass that has added copies and views.
[[nodiscard]] ir::Graph fuse_again(ir::Graph graph, const Target& target);

/// Evaluates a large elementwise value again in its readers, where that moves fewer bytes.
///
///   before:  y = relu(x * a[c] + b[c]);  g = where(y > 0, dy, 0);  s[c] = sum(n: g * x);  dx = f(g, x)
///   after:   s and dx read only x and dy
[[nodiscard]] ir::Graph recompute_large(ir::Graph graph, const Target& target);

/// Takes two sums over the same large input in one pass.
///
///   before:  a[c] = sum(n: x[n,c]);  b[c] = sum(n: x[n,c] * y[n,c])
///   after:   t[i,c] = sum(n: where(i == 0, x[n,c], x[n,c] * y[n,c]))
[[nodiscard]] ir::Graph pair_reductions(ir::Graph graph, const Target& target);

/// Pads a large product for tensor cores, which are up to nine times slower on rows that do not start on
/// multiples of 16 bytes.
///
///   before:  y[i,j] = sum(k: x[i,k] * w[j,k]), for 50257 j
///   after:   t[i,j] = sum(k: x[i,k] * v[j,k]), for 50304 j, where v is w among zeros; y's readers read t
///
/// Needs:     producers inlined, reductions hoisted.
[[nodiscard]] ir::Graph align_products(ir::Graph graph, const Target& target);

/// Lays out the operands of calls as Target::demands asks. A nest then stores its results in the order of its
/// largest input, so that a network of convolutions is channels-last from its first to its last.
///
/// Needs:     views absorbed and producers inlined; it leaves them so.
[[nodiscard]] ir::Graph follow_demands(ir::Graph graph, const Target& target);

/// Stores a costly expression that several nests would compute, if it is small. A CPU pays nothing for a
/// launch.
///
///   before:  s[i] = sum(j: exp(x[i,j]));  y[i,j] = exp(x[i,j]) / s[i]
///   after:   t[i,j] = exp(x[i,j]);  s[i] = sum(j: t[i,j]);  y[i,j] = t[i,j] / s[i]
[[nodiscard]] ir::Graph share_expressions(ir::Graph graph);

/// Joins a nest to the one whose result it reads element by element.
///
///   before:  t[i,j] = sum(k: x[i,k] * w[j,k]);  y[i,j] = tanh(t[i,j] + b[j])
///   after:   one nest, which also stores t if the backward pass reads it
///
/// Needs:     reductions hoisted, dead code removed.
/// Promises:  the same order of summation, and no reader of t starts later than before.
[[nodiscard]] ir::Graph merge_nests(ir::Graph graph, const Target& target);

/// Joins a call that the back end bids for to the one elementwise nest that reads it, if it bids for the two
/// together. They are then a call whose name ends in `joined_suffix`, and whose definition is those two
/// nodes.
[[nodiscard]] ir::Graph join_epilogues(ir::Graph graph, const Target& target);
inline constexpr const char* joined_suffix = " with an epilogue";

/// Copies an input of a large reduction so that a GPU's lanes, which lie along the domain's last loop, read
/// neighbouring elements of it.
[[nodiscard]] ir::Graph transpose_inputs(ir::Graph graph, const Target& target);

/// Splits a long reduction with few results into partial ones, so that it can fill a GPU or threads.
[[nodiscard]] ir::Graph split_reductions(ir::Graph graph, const Target& target);

/// Transposes an operand that a reduction reads many times over, where a CPU can then load whole vectors of
/// it.
///
///   before:  d[i,j] = sum(k: abs(x[i,k] - y[j,k]))
///   after:   t[k,j] = y[j,k];  d[i,j] = sum(k: abs(x[i,k] - t[k,j]))
///
/// A narrow input that several nests read down its columns gets one copy for all of them.
///
/// Needs:     Target::cycles.
/// Skips:     matrix products, whose kernels arrange their own operands.
[[nodiscard]] ir::Graph pack_operands(ir::Graph graph, const Target& target);

/// Puts the loop that has `rows` steps first in each nest. A chain that works column by column then works row
/// by row, and can share a launch. `other_row_counts` gives the counts that are worth trying.
[[nodiscard]] ir::Graph lead_with_rows(ir::Graph graph, int64_t rows, const Target& target);
[[nodiscard]] Shape other_row_counts(const ir::Graph& graph);

/// Sorts the rows of each scatter-add, so that a GPU can sum segments in a fixed order.
[[nodiscard]] ir::Graph sort_scatters(ir::Graph graph);

}  // namespace weft::compiler
