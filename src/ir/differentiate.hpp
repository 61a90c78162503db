// Reverse-mode differentiation of one nest or scatter-add, inside the IR.
#pragma once

#include <vector>

#include "ir/graph.hpp"

namespace weft::ir {

/// What is known and wanted of the elements that a gradient reaches; see reach.hpp. An array's *reach* is an
/// array of the same type, which is zero exactly where the gradient does not reach.
struct ReachQuery {
  enum class Output : uint8_t {
    everywhere,
    given,
    unknown,  // every zero of the cotangent hides its slope
  };
  Output output = Output::everywhere;
  std::vector<bool> wanted;  // for each input, or empty
  /// Whether the operation is part of a backward pass that is being transposed. A factor is then a slope,
  /// whose zero does not hide an infinite tangent.
  bool is_transposition = false;
  bool operator==(const ReachQuery&) const = default;
};

struct Derivative {
  /// From (the inputs, the output, its cotangent, its reach if that is given) to one gradient for each input,
  /// then one reach for each of `ReachQuery::wanted`: no_value where it is not wanted, zero or everywhere.
  Graph graph;
  /// For each input, whether all of it is reached.
  std::vector<bool> everywhere;
};

/// The operation has one output. Each gradient is a nest over its input's own indices. Only a read whose
/// subscripts come from data, or cannot be inverted, gives a scatter-add.
Derivative differentiate(const Operation& operation, const std::vector<bool>& wanted,
                         const ReachQuery& reach = {});

}  // namespace weft::ir
