// The sizes of a call on matrices, for the kernels that run it.
#pragma once

#include <optional>

#include "ir/graph.hpp"

namespace weft::ir {

/// The first operand of a factorisation or of a triangular solve.
struct Matrices {
  DType dtype;  // which may be complex
  int64_t count, rows, columns;

  int64_t bytes() const { return rows * columns * itemsize(dtype); }
};

/// Nothing for any other operation.
inline std::optional<Matrices> matrices_of(const Operation& operation) {
  const auto* factorisation = operation.call_to<calls::Factorisation>();
  const auto* solve = operation.call_to<calls::TriangularSolve>();
  if (factorisation == nullptr && solve == nullptr) return std::nullopt;
  const bool has_pairs = solve != nullptr ? solve->is_complex : factorisation->is_complex;
  const auto& [dtype, shape] = operation.inputs[0];
  const size_t batch_axes = shape.size() - (has_pairs ? 3 : 2);
  return Matrices{has_pairs ? complex_type(dtype) : dtype, element_count(std::span(shape).first(batch_axes)),
                  shape[batch_axes + 1], shape[batch_axes]};
}

}  // namespace weft::ir
