// Questions that passes and back ends ask about a nest.
#pragma once

#include <optional>
#include <vector>

#include "ir/graph.hpp"

namespace weft::ir {

/// A set of loops, one bit each. A finished nest has at most 64.
using LoopSet = uint64_t;
constexpr LoopSet only_loop(int64_t loop) { return LoopSet{1} << loop; }

/// For each expression, the loops that its value depends on.
std::vector<LoopSet> free_loops(const Nest& nest);

/// The same for a draft, which may have any number of loops: bit i stands for loops[i].
std::vector<LoopSet> free_among(const Nest& nest, const std::vector<int>& loops);

LoopSet domain_loops(const Nest& nest);
LoopSet loops_of(const Reduction& reduction);

/// The product of the loops' extents.
int64_t points(const Nest& nest, LoopSet loops);

/// The reduce expressions that the results use directly, not through another reduction.
std::vector<ExprId> outer_reductions(const Nest& nest);

/// Whether each expression is one of `roots` or is used by one, directly or not.
std::vector<bool> used_by(const Nest& nest, const std::vector<ExprId>& roots);

/// Whether each expression is evaluated for the results outside every reduction.
std::vector<bool> outside_reductions(const Nest& nest);

/// The element that a read names, counted from the start of its input.
Affine flat_address(const Read& read);

/// An address as offset + the sum of strides[loop] * index, + whatever is not linear in the loops.
struct Strided {
  int64_t offset = 0;
  Shape strides;                       // for each loop of the nest
  std::vector<Affine::Term> indirect;  // such as an index read from data
};
Strided strided_address(const Nest& nest, const Read& read);

/// The least and the greatest value, where they follow from the loops' extents and the checks.
struct Range {
  int64_t low, high;
};
std::optional<Range> range_of(const Nest& nest, ExprId id);
std::optional<Range> range_of(const Nest& nest, const Affine& affine);
/// Whether it is known to be at least 0 and below `size`.
bool stays_within(const Nest& nest, const Affine& affine, int64_t size);

/// Subscripts into `shape` for a flat address, if affine ones exist.
std::optional<std::vector<Affine>> split_address(const Nest& nest, const Affine& address, const Shape& shape);

/// Whether the read takes, at each point of the domain, the element that the results store there.
bool is_aligned(const Nest& nest, const Read& read);

/// Whether the read stays in the row that the first loop names, when its input is cut into that many rows.
bool stays_in_row(const Nest& nest, const Read& read);

/// Whether the operation only gives its one input another shape.
bool is_reshape(const Operation& operation);

/// Whether the operation can raise an IndexFault, or be interrupted as a long dynamic loop can.
bool has_checks(const Operation& operation);

/// About how many scalar operations it takes, counting a special function as several.
double work(const Operation& operation);
double cost(Op op);
/// Of one evaluation. For a reduce, that is one step.
double cost(const Nest& nest, ExprId id);

/// The same nest with neighbouring loops joined wherever every read runs on from one into the next.
/// Inputs and outputs keep their places.
OperationPtr coalesce_loops(const OperationPtr& operation);

}  // namespace weft::ir
