#include "compiler/bidder.hpp"

#include "compiler/passes/collectives.hpp"

namespace weft::compiler {

bool Bidder::bids(const ir::Operation& operation) const {
  return as_collective(operation) || (has_kernel && has_kernel(operation));
}

std::vector<LayoutConstraint> Bidder::layout_constraints(const ir::Operation& call) const {
  return wants_layouts && !as_collective(call) ? wants_layouts(call) : std::vector<LayoutConstraint>{};
}

}  // namespace weft::compiler
