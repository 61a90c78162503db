// Forward-mode differentiation of one nest, inside the IR.
#pragma once

#include <cstdint>
#include <vector>

#include "ir/graph.hpp"

namespace weft::ir {

/// Why a tangent may hold zeros, which decides what they give times an infinite slope; compare reach.hpp.
enum class Zeros : uint8_t {
  left_out,    // the elements do not move, so they give 0
  of_squares,  // a sum of squares or of absolute values, whose root has a kink and gives 0
  any,         // a slope may have vanished, as that of cos does at 0, so they give NaN
};

struct GivenTangent {
  bool is_given = false;
  Zeros zeros = Zeros::left_out;
  int first_equal = 0;  // the first input that is the same array as this one
  bool operator==(const GivenTangent&) const = default;
};
using GivenTangents = std::vector<GivenTangent>;

struct TangentGraph {
  /// From (the inputs, the one output, each given tangent) to the output's tangent, or to no_value if that is
  /// zero.
  Graph graph;
  Zeros zeros = Zeros::left_out;
};

TangentGraph tangent_graph(const Operation& operation, const GivenTangents& given);

}  // namespace weft::ir
