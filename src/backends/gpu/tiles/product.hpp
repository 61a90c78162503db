// A product with any epilogue on tensor cores.
//
// The definition of such a call is one nest, y[..., m, n] = f(sum(k: a * b)) with any number of results,
// where a does not depend on n, nor b on m. Nests may follow that sum one of those results over each tile's
// rows.
//
// Factors are plain reads of a half type, or else any expressions. One that needs all of float32 is *split*
// into a TF32 part and the TF32 part of the rest, and three products of such parts are as accurate as one of
// float32.
#pragma once

#include <optional>

#include "backends/gpu/tiles/factor.hpp"

namespace weft::gpu {

struct ProductForm {
  ir::ExprId sum = ir::no_expr;
  std::array<ir::ExprId, 2> factors{};  // of the rows, and of the columns
  int m = 0, n = 0, k = 0;              // loops
  std::vector<int> batch;
  DType dtype = float32;     // in which the factors are multiplied; float32 stands for TF32
  bool is_computed = false;  // the factors pass through registers
  std::array<bool, 2> has_rest{};

  bool is_split() const { return has_rest[0] || has_rest[1]; }
};

/// `rounding` is that of a `calls::Tiles`.
std::optional<ProductForm> product_form(const ir::Operation& operation, std::optional<DType> rounding = {});

/// Of shared memory, at least.
int64_t product_bytes(const ProductForm& form, const ir::calls::Tiles& tiles);

}  // namespace weft::gpu
