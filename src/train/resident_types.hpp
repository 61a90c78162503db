// The types in which a Loader's arrays are kept on the device.
#pragma once

#include <vector>

#include "tensor/state.hpp"
#include "weft/batch.hpp"
#include "weft/compile.hpp"

namespace weft::detail {

/// The narrowest type, from `least` up, that gives the graph all that it uses of one input.
DType type_needed(const ir::Graph& graph, size_t input, DType least);

/// An array that is wider than the weights is narrowed beforehand if the step only ever narrows it. That
/// saves memory and time, and a device without float64 never sees any. To find out, `step` is traced on a
/// batch of these types. `probes` keeps the answer for as long as that trace would hold.
std::vector<DType> resident_types(const std::vector<TensorState>& batch, const FormPointer& form,
                                  DType narrowest_weight, const ProgramCache& probes,
                                  const FlatFunction& step);

}  // namespace weft::detail
