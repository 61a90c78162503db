#include "compiler/bidder.hpp"

namespace weft::compiler {

bool Bidder::bids(const ir::Operation& operation) const {
  return operation.call_to<ir::calls::Collective>() != nullptr || (has_kernel && has_kernel(operation));
}

std::vector<LayoutConstraint> Bidder::layout_constraints(const ir::Operation& call) const {
  return wants_layouts && call.call_to<ir::calls::Collective>() == nullptr ? wants_layouts(call)
                                                                           : std::vector<LayoutConstraint>{};
}

}  // namespace weft::compiler
