// What the passes may ask about a back end's own kernels and its libraries.
#pragma once

#include <functional>
#include <vector>

#include "compiler/program/program.hpp"

namespace weft::compiler {

/// How a library's kernel wants an operand of a call.
struct LayoutConstraint {
  std::vector<int> order;  // of the axes in memory, outermost first; empty for row-major
  /// An input may instead be any view whose innermost axis is contiguous and whose other strides and offset
  /// are multiples of 16 bytes.
  bool takes_views = false;
};

/// The default one bids only for collectives, which every device can run.
struct Bidder {
  Numerics numerics;  // of the program that is being compiled
  std::function<bool(const ir::Operation&)> has_kernel;
  std::function<std::vector<LayoutConstraint>(const ir::Operation&)> wants_layouts;

  /// Whether the back end has its own kernel for a call or a loop, or a library's for a nest. Such an
  /// operation reaches it as it is. A call that it does not bid for is replaced by its definition.
  bool bids(const ir::Operation& operation) const;

  /// For a call that it bids for: its inputs, then its outputs. With none, all are row-major. The kernel must
  /// work with the layouts that it then finds in `ir::layout_of`, row-major ones included.
  std::vector<LayoutConstraint> layout_constraints(const ir::Operation& call) const;
};

}  // namespace weft::compiler
