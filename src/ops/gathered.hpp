// Products with matrices that are chosen by data, as `x @ w[chosen]` chooses an expert for each token.
//
// The gather would store a matrix for every row. While tracing, it therefore leaves a recipe, and a product
// that reads it is stated anew: the rows are grouped by their choice into tiles, and one matrix is gathered
// for each tile. Those are ordinary operations, so every device runs them and derivatives follow.
#pragma once

#include <span>

#include "ir/graph.hpp"
#include "weft/tensor.hpp"

namespace weft::detail {

/// Gives the result of a nest its recipe, if it is traced and gathers large slices.
void note_gather(const ir::OperationPtr& operation, std::span<const Tensor> inputs, const Tensor& result);

}  // namespace weft::detail
