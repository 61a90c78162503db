// A traced function, put back into the code that called it.
#pragma once

#include "tensor/context.hpp"
#include "tensor/random_state.hpp"
#include "weft/tree.hpp"

namespace weft::detail {

/// What a trace needs to know of these tensors.
std::vector<TensorState> stand_ins_for(const Tensors& tensors);

/// Like `trace`, but the results get their widths.
Traced trace_closure(std::string_view transform, const std::vector<TensorState>& arguments,
                     const FlatFunction& function);

/// The graph's inputs: `arguments`, then the tensors and the Variables' values that it closed over.
/// Hold `random_turn(traced.writes)` from here to `deliver`.
Tensors closed_inputs(const Traced& traced, Tensors arguments);

/// Where the graph's operations run.
Placement placement_of(const Traced& traced);

/// From the graph's outputs: assigns the Variables, and gives the function's own results.
Tensors deliver(const Traced& traced, Tensors outputs);

/// Applies the call to tensors with the types of its definition's inputs.
Tensors apply_call(ir::Call call, const Tensors& inputs, Placement placement);

/// The graph of what some entries of a tape did to `inputs`, which gains every other tensor that they used.
ir::Graph graph_from(std::span<const Tape::Entry> entries, Tensors& inputs, const Tensors& outputs);

Tensor zeros_for(const Tensor& tensor);

/// tensors[first], ..., tensors[first + count - 1].
Tensors part(const Tensors& tensors, size_t first, size_t count);
Tensors joined(Tensors first, const Tensors& second);

}  // namespace weft::detail
