// The search for the first operation that makes a NaN.
#pragma once

#include "tensor/state.hpp"

namespace weft::detail {

bool is_detecting_nan();
/// The same, or this thread is searching a graph.
bool is_seeking_nan();

/// Raises NanError if an output holds one. The tensors are concrete.
void check_for_nan(const ir::Origin& origin, std::span<const Tensor> inputs, std::span<const Tensor> outputs);

/// Runs the graph an operation at a time, checking each, and drops the results.
void search_for_nan(const ir::Graph& graph, std::span<const Tensor> inputs, Device device);

}  // namespace weft::detail
