// A convolution in which each channel keeps to itself, as a stencil. It has no products to share.
#pragma once

#include "ir/graph.hpp"

namespace weft::ir {

inline bool is_depthwise(const calls::Convolution& c) {
  return c.groups > 1 && c.inputs == 1 && c.outputs == 1;
}

/// Takes and gives what the call does, with the images' channels after their first axis or else last.
Graph depthwise_graph(const calls::Convolution& convolution, DType dtype, bool channels_last);

}  // namespace weft::ir
