// With fixed weights, what follows from them alone is computed once.
#pragma once

#include "tensor/state.hpp"

namespace weft::detail {

/// The graph's inputs are some arguments, and then `constants`.
struct FrozenGraph {
  ir::Graph graph;
  Tensors constants;
};

/// Makes constants of the nodes that read only those, unless that would take much more memory.
void fold_constants(FrozenGraph& frozen, Device device);

/// A product with one row has no other rows to share the lanes with. Stored with the summed axis first, a
/// weight puts the results on the lanes, so that nothing is summed across them.
void transpose_weights(FrozenGraph& frozen, Device device);

}  // namespace weft::detail
