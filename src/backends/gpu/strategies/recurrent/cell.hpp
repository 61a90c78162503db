// Recognises the loops that one kernel can hold: those whose body is products with matrices that no step
// changes, and work that stays within one unit of one row.
//
// Each value of such a body has the shape (rows, parts, units). An LSTM's gates have four parts and its state
// has one. Whatever nests the body has, they become one, which a thread evaluates for its own row and unit.
#pragma once

#include <optional>
#include <vector>

#include "ir/graph.hpp"

namespace weft::gpu {

struct Cell {
  /// One part of one of the loop's operands, and the nest's result that gives it.
  struct Part {
    int operand = 0, part = 0, parts = 1;
    ir::ExprId result = ir::no_expr;
    ir::ExprId read = ir::no_expr;  // of a carry: its value at the start of a step
  };
  /// sums[row, column] = sum(k: factor[row, k] * weights[offset + column * column_stride + k * k_stride])
  struct Product {
    int weights = 0;  // among the loop's inputs
    int64_t offset = 0, column_stride = 0, k_stride = 0;
    DType dtype = float32;           // of the sums
    std::vector<ir::ExprId> factor;  // for each part
    std::vector<ir::ExprId> sums;    // for each part, the read that stands for it
  };

  int64_t steps = 0, rows = 0, units = 0;
  bool reverse = false;
  /// Over the steps, the rows and the units, of which those with one step are left out. It has no reduction.
  ir::OperationPtr nest;
  /// For each input of the nest, the loop's input that it is; -1 for a carry or a product's sums.
  std::vector<int> sources;
  std::vector<Product> products;  // a factor needs only the products before its own
  std::vector<Part> carries, stacked;
};

std::optional<Cell> as_cell(const ir::Operation& operation);

}  // namespace weft::gpu
