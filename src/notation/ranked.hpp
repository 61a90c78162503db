// The positions of the k greatest or least of some terms, without a table of them all.
//
// The terms are cut into groups. The k greatest lie in the k groups with the greatest maxima, so one plain
// reduction finds those maxima, and only those groups are looked at again. Rows go a block at a time.
#pragma once

#include "ir/builder.hpp"

namespace weft::notation {

/// For each point of the loops besides `index` that `term` depends on, the position along `index` of the term
/// with that rank, which is below `k`. NaN wins, and of equal terms the first. The builder's sources are
/// values of the graph.
ir::Expr ranked_position(ir::Graph& graph, ir::Expr term, ir::Expr index, ir::Expr rank, int64_t k,
                         bool largest);

}  // namespace weft::notation
