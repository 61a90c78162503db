// The passes from Graph to Graph that every device shares.
#pragma once

#include <functional>

#include "compiler/bidder.hpp"
#include "ir/analysis.hpp"

namespace weft::compiler {

/// Gets a nest whose reduction has a rule.
using KeepsRule = std::function<bool(const ir::OperationPtr&)>;

/// Puts its definition in place of each call that the back end does not bid for, and of each reduction with a
/// rule that it does not keep. Removes what only transformations need: stop_gradient.
[[nodiscard]] ir::Graph expand_calls(const ir::Graph& graph, const Bidder& bidder,
                                     const KeepsRule& keeps_rule = {});

/// Drops the nodes that no output needs, and likewise the carries, slices and invariants of loops.
[[nodiscard]] ir::Graph remove_dead_code(ir::Graph graph);

/// Computes equal values once, and drops reshapes and whatever no output needs.
[[nodiscard]] ir::Graph simplify(ir::Graph graph);

/// Where a scatter-add of a few rows is only added to an array, adds the rows to that array, as a
/// `calls::UpdateRows`. The gradient of a read in a loop then costs what the read does.
///
/// Needs:     views absorbed.
[[nodiscard]] ir::Graph add_in_place(ir::Graph graph);
/// That call, for a scatter-add.
ir::OperationPtr adding_rows(const ir::OperationPtr& scatter);

/// Where one loop stacks a large array at each step and another reads only a little of each, the first stacks
/// what is read. The gradient of a loop that reads rows of its carry then keeps those rows, and not every
/// carry.
///
/// Needs:     reshapes dropped.
[[nodiscard]] ir::Graph save_reads(ir::Graph graph);

/// Gets a nest and the loops that each of its expressions depends on. Gives one of those, or no_expr.
using ChooseHoisted = std::function<ir::ExprId(const ir::Node&, const std::vector<ir::LoopSet>& free)>;

/// Stores each expression that is chosen in a table, which the nest then reads.
[[nodiscard]] ir::Graph hoist(ir::Graph graph, const ChooseHoisted& choose);

/// Gives a reduction a nest of its own where it would be repeated, or would share its nest with another.
///
///   before:  y[i,j] = x[i,j] / sum(k: x[i,k])
///   after:   t[i] = sum(k: x[i,k]);  y[i,j] = x[i,j] / t[i]
///
/// Promises:  at most one outer reduction a nest, and no table larger than the nest's inputs or outputs.
[[nodiscard]] ir::Graph hoist_reductions(ir::Graph graph, const Bidder& bidder);

struct BlockPolicy {
  int64_t table_elements;  // of a block
  /// Otherwise only a reduction that is repeated many times earns a table.
  bool has_cheap_launches = false;
};

/// Where a costly part of a reduction's term is computed several times but its table is too large to hoist,
/// stores that table for a block of rows at a time, in a loop. All the nests that have the part join the
/// loop, so both gradients of a reduction over pairs take one pass.
///
///   before:  dx[i,k] = sum(j: f(x[i], y[j]) * y[j,k]);  dy[j,k] = sum(i: f(x[i], y[j]) * x[i,k])
///   after:   for some rows i at a time:
///            t[i,j] = f(x[i], y[j]);  dx[i,k] = sum(j: t[i,j] * y[j,k]);  dy[j,k] += sum(i: t[i,j] * x[i,k])
///
/// Needs:     reductions hoisted.
[[nodiscard]] ir::Graph block_reductions(ir::Graph graph, const BlockPolicy& policy);

/// Where nests pass on tables that dwarf all that enters and leaves them, as attention's scores do, runs them
/// in loops that hold only about `block_elements` of each table. A later loop, such as that of the gradients,
/// computes its tables again, if that adds little work.
///
///   before:  s[i,j] = sum(k: q[i,k] * x[j,k]);  t[i] = sum(j: exp(s[i,j]))
///   after:   the same, for some rows i at a time
///
/// Needs:     producers inlined, so that only the tables that would be stored are left.
[[nodiscard]] ir::Graph block_tables(ir::Graph graph, int64_t block_elements);

/// Joins a nest to the nest or call whose result it reads element by element. This is where every epilogue is
/// decided. A back end must still bid for what it bid for alone; a call becomes a `calls::WithEpilogue`.
///
///   before:  t[i,j] = sum(k: x[i,k] * w[j,k]);  y[i,j] = tanh(t[i,j] + b[j])
///   after:   one nest, which also stores t if the backward pass reads it
///
/// Needs:     reductions hoisted, dead code removed.
/// Promises:  the same order of summation, and no reader of t starts later than before.
[[nodiscard]] ir::Graph merge_nests(ir::Graph graph, const Bidder& bidder);

}  // namespace weft::compiler
