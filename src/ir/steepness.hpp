// Finds the operations whose derived gradient can meet an infinite slope; see reach.hpp. Lower bounds rule
// out the many that only look so, such as the root of a mean square plus a small number.
#pragma once

#include <limits>

#include "ir/graph.hpp"

namespace weft::ir {

/// What is known of all of a value's elements, apart from NaN.
struct Known {
  double least = -std::numeric_limits<double>::infinity();
  bool is_constant = false;  // they all equal `least`
  bool takes_gradient = false;
  uint64_t identity = 0;  // unless it is 0, equal only for one value
};

uint64_t new_identity();

struct Steepness {
  bool is_steep = false;
  std::vector<Known> outputs;
};

/// How many of a call's first inputs get their gradients from a rule, and not from its definition.
using CountStated = size_t (*)(const Call& call);

/// Whether it has an operation that is steep for some arguments.
bool looks_steep(const Operation& operation, CountStated stated);
Steepness steepness_of(const OperationPtr& operation, std::span<const Known> inputs, CountStated stated);

}  // namespace weft::ir
