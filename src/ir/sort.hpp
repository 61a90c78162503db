// Sorting as loop nests, so that every back end can run it.
#pragma once

#include "ir/builder.hpp"

namespace weft::ir {

/// Whether `a` is strictly less than `b`, with NaN greater than every number.
Expr sorts_before(Expr a, Expr b);

/// The graph from keys of shape (rows, n) to the int64 positions that sort each row. Equal keys keep their
/// order, and NaN is the greatest. It has about log2(n) nodes and no scatter-add.
Graph argsort_graph(const Type& type, bool descending);
/// The ascending order of rows that are not empty, in quadratic time. It is quick to build, for a definition
/// that no device runs.
Graph counting_argsort_graph(const Type& type);

}  // namespace weft::ir
