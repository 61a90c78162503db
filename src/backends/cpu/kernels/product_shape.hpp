// A contraction as the register tiles see it: rows, columns on the lanes, and depth.
#pragma once

#include <optional>
#include <vector>

#include "backends/cpu/interpreter/lower.hpp"
#include "ir/contraction.hpp"

namespace weft::cpu {

struct ProductShape {
  /// A batch's matrix is the one that an array of int64 names, and not the one at its own position. Without a
  /// loop, one int64 moves all the matrices.
  struct Choice {
    int loop = -1;  // of the batches
    Operand first;
    int64_t step = 0, stride = 0;  // in elements, of that array and between matrices; 0 for no choice
  };
  /// The elements of `a` are spread over the lanes, and the rows of `b` lie along them.
  struct Matrix {
    Operand first;
    DType dtype = float32;
    Choice choice;
    int64_t bytes = 0;  // of the array that it lies in
  };
  struct Axis : ir::Contraction::Axis {
    int loop = -1;  // of the domain, unless the extent is 1
  };

  ir::ExprId sum = ir::no_expr;  // or whatever else the blocks hold
  DType dtype = float32;
  Matrix a, b;
  Axis rows, columns;
  std::vector<Axis> batches;
  ir::Contraction::Axis depth;
  std::vector<ir::Contraction::Axis> outer_depth;
  bool has_epilogue = false;  // false if the sums can go straight to the output
  bool is_thin = false;       // so few rows that b is read once, in its own order
  double cycles = 0;          // roughly, the epilogue's included

  int64_t batch_count() const;
};

/// The better way round, if the nest is a contraction.
std::optional<ProductShape> shape_product(const PlacedNest& placed, const Target& target);

}  // namespace weft::cpu
