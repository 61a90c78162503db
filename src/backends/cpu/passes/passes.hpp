// The passes from Graph to Graph that only a CPU has. pipeline.cpp lists them in order.
#pragma once

#include "backends/cpu/target.hpp"
#include "compiler/bidder.hpp"

namespace weft::cpu {

/// Takes an epilogue off its reduction where it can then run over the flattened result, and fill vectors that
/// short rows cannot.
///
/// Needs:     reductions hoisted.
[[nodiscard]] ir::Graph flatten_epilogues(ir::Graph graph, const Target& target);

/// Splits a long reduction with few results into partial ones, so that threads can share it.
[[nodiscard]] ir::Graph split_reductions(ir::Graph graph, const compiler::Bidder& bidder);

/// Stores values transposed where that puts a long axis on a CPU's vector lanes.
///
///   before:  h[n,j] = relu(sum(k: x[n,k] * w[j,k]));  y[n] = sum(j: h[n,j])      with 64 n and 3 j
///   after:   h[j,n] = relu(sum(k: x[n,k] * w[j,k]));  y[n] = sum(j: h[j,n])
///
/// Narrow values that feed each other change together, and only if the count of cycles falls.
///
/// Needs:     nests fused.
/// Promises:  the same inputs, outputs and nodes, in the same order.
/// Skips:     the graph's outputs, and values that anything but a nest reads.
[[nodiscard]] ir::Graph assign_layouts(ir::Graph graph, const Target& target, const compiler::Bidder& bidder);

/// Stores a costly expression that several nests would compute, if it is small. A CPU pays nothing for a
/// launch.
///
///   before:  s[i] = sum(j: exp(x[i,j]));  y[i,j] = exp(x[i,j]) / s[i]
///   after:   t[i,j] = exp(x[i,j]);  s[i] = sum(j: t[i,j]);  y[i,j] = t[i,j] / s[i]
[[nodiscard]] ir::Graph share_expressions(ir::Graph graph, const Target& target);

/// Cuts a last loop that a subscript divides by a small number, so that the read moves whole vectors.
///
///   before:  y[i] = x[i // 2]
///   after:   y[i,r] = x[i]      with 2 r
[[nodiscard]] ir::Graph cut_divided_loops(ir::Graph graph);

/// Stores a long expression of inner indices alone, which an outer loop would repeat.
///
///   before:  y[n,i] = x[n, min(int64(0.57 * i + 0.3), 55)]
///   after:   t[i] = min(int64(0.57 * i + 0.3), 55);  y[n,i] = x[n,t[i]]
[[nodiscard]] ir::Graph tabulate_indices(ir::Graph graph);

/// Transposes an operand that a reduction reads many times over, where a CPU can then load whole vectors of
/// it.
///
///   before:  d[i,j] = sum(k: abs(x[i,k] - y[j,k]))
///   after:   t[k,j] = y[j,k];  d[i,j] = sum(k: abs(x[i,k] - t[k,j]))
///
/// A narrow input that several nests read down its columns gets one copy for all of them.
///
/// Skips:     matrix products, whose kernels arrange their own operands.
[[nodiscard]] ir::Graph pack_operands(ir::Graph graph, const Target& target, const compiler::Bidder& bidder);

/// A scatter-add of gathered rows, perhaps times a number for each, reads them where they lie.
///
///   before:  m[e,j] = x[source[e],j] * w[e];  y = scatter_add(target, m)
///   after:   y = sum_gathered(target, x, source, w)
///
/// Needs:     views absorbed, and producers not yet inlined.
[[nodiscard]] ir::Graph sum_gathered(ir::Graph graph);

/// Lets products read the matrices that they choose by data where those lie, instead of a gathered copy.
///
///   before:  g[t,k,j] = w[c[t],k,j];  y[t,i,j] = sum(k: x[t,i,k] * g[t,k,j])
///   after:   y[t,i,j] = sum(k: x[t,i,k] * w[c[t],k,j])
///
/// Needs:     to come last, since the other passes do not take such a nest for a product.
[[nodiscard]] ir::Graph read_matrices_in_place(ir::Graph graph, const Target& target);

/// A reduction down short rows takes several as one, where they follow each other in every array, so that
/// they fill the lanes.
///
///   before:  s[j] = sum(n: x[n,j] * a[j])                                         with 3 j
///   after:   b[r,j] = a[j];  t[r,j] = sum(n: x[16 n + r,j] * b[r,j]);  s[j] = sum(r: t[r,j])
///
/// Skips:     matrix products, and a count of rows with no small divisor.
[[nodiscard]] ir::Graph widen_rows(ir::Graph graph, const Target& target);

}  // namespace weft::cpu
