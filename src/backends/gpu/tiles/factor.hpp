// What the strategies on tensor cores share: the matrices that they fetch, and the operands of a definition.
#pragma once

#include <map>
#include <span>

#include "backends/gpu/kernel/matrices.hpp"
#include "compiler/bidder.hpp"

namespace weft::gpu {

/// A plain read in a product: `depth` elements for each row or column.
struct Factor {
  Factor() = default;
  Factor(const ir::Node& node, ir::ExprId read, std::span<const int> batch_loops, int own_loop,
         int depth_loop);

  /// For `count` rows or columns and so many steps, or all. Its lines run as they do in memory. It has no
  /// start.
  SharedMatrix tile(int count, int steps = 0) const;

  /// A tile starts at `first`, which is a multiple of its size.
  struct Stretch {
    Value first;
    int64_t extent;
  };
  MatrixSource source(KernelBuilder& b, const compiler::Stage& stage, const SharedMatrix& tile,
                      const Values& batch, const Stretch& own, const Stretch& steps) const;
  bool operator==(const Factor&) const = default;

  ir::ValueId input = ir::no_value;
  DType dtype = bfloat16;
  int64_t offset = 0, stride = 0, depth = 0, depth_stride = 0;
  Shape batch_strides;
};

/// Of a number that counts through `shape`.
Values indices_in(KernelBuilder& b, const Value& number, const Shape& shape);

/// For a node of the stage's definition, whose inputs are its first values. What it computes itself has none.
std::vector<Buffer> buffers_of(KernelBuilder& b, const compiler::Stage& stage, const ir::Node& node);
Buffer output_of(KernelBuilder& b, const compiler::Stage& stage, ir::ValueId value);

/// What a definition's values hold in this thread.
using Fragments = std::map<ir::ValueId, Tile>;

/// Gives each of the node's reads of one of the fragments its value.
void read_fragments(const ir::Node& node, const Fragments& fragments, Expressions& values);

/// Copies of some nodes, with their values numbered anew. `inputs` gets the values that they need.
ir::Graph definition_from(const ir::Graph& graph, std::vector<ir::Node> nodes, const ir::ValueIds& outputs,
                          ir::ValueIds& inputs);

/// Puts a call whose tiles are still to be chosen in place of some nodes, if the back end bids for it.
bool offer_tiles(ir::Graph& graph, const std::vector<int>& members, const ir::calls::Tiles& tiles,
                 const compiler::Bidder& bidder);

}  // namespace weft::gpu
