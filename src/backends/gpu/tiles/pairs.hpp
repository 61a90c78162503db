// Reductions over a table of pairs that is never stored, as attention's scores are not. A block takes some
// rows, and goes along them a tile at a time.
//
// The definition of such a call has three kinds of nest, over the axes (batch..., row, column):
//
//   products   s[n,r,c] = sum(e: q[n,r,e] * k[n,c,e]). They come first
//   tables     elementwise in those, in other tables, and in anything else
//   sinks      m[n,r] = f(max(c: t[n,r,c])), or a sum or minimum; o[n,r,d] = f(sum(c: t[n,r,c] * v[n,c,d]))
//
// Any table may be an output. If one reads a sink's maximum, that is the *peak*: the sums of such a table
// must be proportional to exp(-peak), so that they can be scaled as the peak grows.
#pragma once

#include <optional>

#include "backends/gpu/tiles/factor.hpp"

namespace weft::gpu {

struct PairsForm {
  explicit PairsForm(const ir::Graph& definition);

  struct Product {
    ir::ValueId value;
    Factor of_rows;
    int of_columns;  // among `streamed`
  };
  /// A table or a sink.
  struct Step {
    const ir::Node* node;
    ir::ExprId reduction = ir::no_expr;
    ir::ValueId term = ir::no_value;
    std::vector<int> loops;  // of its nest, for each of the batch's axes and for the rows
    int factor = -1, width_loop = -1;
    bool is_peak = false, follows_peak = false;

    const ir::Nest& nest() const { return *node->operation->nest(); }
    bool is_table() const { return reduction == ir::no_expr; }
    ir::Op combine() const { return nest().reduction_at(reduction).combine; }
  };

  bool is_input(ir::ValueId value) const { return value < std::ssize(definition.inputs); }
  bool is_output(ir::ValueId value) const;
  int row_loop() const { return static_cast<int>(batch.size()); }
  int column_loop() const { return row_loop() + 1; }

  const ir::Graph& definition;
  Shape batch;
  int64_t rows = 0, columns = 0;
  DType dtype = bfloat16;
  std::vector<Factor> streamed;  // those of the columns
  std::vector<Product> products;
  std::vector<Step> steps;
};

struct PairsPlan {
  int columns = 0;  // of a tile
  int blocks_at_once = 1;
  int64_t blocks = 0;
  double cycles = 0, instruction_cycles = 0;
};

/// A block is one warpgroup, since several that share barriers wait for each other. It has so many tiles of
/// the streamed factors in shared memory.
inline constexpr int pair_stages = 2;
/// The most columns that the totals of one kernel's products may have together.
inline constexpr int64_t widest_totals = 256;
/// Shared memory for what depends on the column alone, in each stage.
inline constexpr int64_t column_value_bytes = 2048;

/// Nothing if it does not fit the card.
std::optional<PairsPlan> plan_pairs(const PairsForm& form, const Target& target);

}  // namespace weft::gpu
