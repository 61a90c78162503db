// Cuts a long reduction with few results into partial ones, which can run side by side. Each device says
// where.
//
//   before:  y[j] = sum(n: x[n,j])
//   after:   t[p,j] = sum(n: x[p * length + n, j]);  y[j] = sum(p: t[p,j])
#pragma once

#include <functional>

#include "compiler/bidder.hpp"

namespace weft::compiler {

struct Split {
  int loop = 0;
  int64_t parts = 1;     // at most
  bool is_last = false;  // the parts lie along the last axis, and their reduction may be split again
};
/// Gets a nest with its loops coalesced, and its outer reduction.
using ChooseSplit = std::function<Split(const ir::Operation&, ir::ExprId)>;

/// Appends the node, in two if it is a reduction that `choose` splits.
void add_split(ir::Graph& graph, ir::Node node, const Bidder& bidder, const ChooseSplit& choose);

/// A number of parts near `wanted` that divides the extent, or else `wanted`.
int64_t part_count(int64_t extent, int64_t wanted);

int longest_loop(const ir::Nest& nest, ir::ExprId reduction);

}  // namespace weft::compiler
