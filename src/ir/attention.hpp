// What every way of computing a `calls::Attention` must agree on.
#pragma once

#include "ir/builder.hpp"

namespace weft::ir {

/// Whether dropout keeps the weight of a query and a key, where `before` queries come before their sample's.
/// Four weights share a random word: those 8 apart, which tensor cores give to one thread in either pass.
Expr is_weight_kept(Expr seed, Expr before, Expr query, Expr key, int64_t keys, double dropout);

/// A definition that takes all the queries at once, for a back end that will not store its tables. The
/// gradient's uses the result and the totals. As in a library's kernel, a score of +Inf gives NaN.
Graph whole_attention(const Operation& call);

}  // namespace weft::ir
