// Recognises the reductions that the pair kernels run, and gives the nest's loops their roles.
#pragma once

#include <optional>
#include <vector>

#include "backends/cpu/kernels/product_shape.hpp"
#include "backends/cpu/simd/pair_kernels.hpp"

namespace weft::cpu {

/// A read with plain strides, or a constant.
struct PairOperand {
  std::optional<Operand> first;
  double constant = 0;
  Shape strides;  // for each loop of the nest
  bool negated = false;
  int place = 0;  // among u, v, y and g
};

struct PairShape {
  ProductShape frame;  // its matrices are not used
  PairTerm term{};
  bool turned = false;
  int depth_loop = -1;
  std::vector<PairOperand> operands;  // those that the term has

  Plane plane(const PairOperand& operand) const { return planes_of(term, turned)[operand.place]; }
};

/// The best way round, if the nest's only reduction is one of the PairTerms.
std::optional<PairShape> shape_pairs(const PlacedNest& placed, const SimdTarget& simd);

}  // namespace weft::cpu
