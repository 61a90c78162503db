// Finds the nodes that a GPU can run as row reductions: reductions along rows whose results are used along
// the same rows again, as in a softmax or a norm, with the elementwise work around them. Sums down the
// columns of the same arrays, such as the gradient of a norm's weight, are taken on the way as column sums.
#pragma once

#include <optional>

#include "backends/gpu/target.hpp"
#include "compiler/bidder.hpp"

namespace weft::gpu {

struct RowReductionMember {
  compiler::RowShape shape;
  ir::ValueIds in_place;  // the inputs that it reads only at its own element or row
  bool is_column_sum = false;
  /// If not 0, it is a sum down whole columns, which becomes a column sum when split into so many parts.
  int64_t wanted_parts = 0;
};
/// For each node.
using RowReductions = std::vector<std::optional<RowReductionMember>>;

/// Skips shapes with too few rows to fill the card.
[[nodiscard]] RowReductions find_row_reductions(const ir::Graph& graph, const Target& target,
                                                const compiler::Bidder& bidder);

/// Whether blocks can hold rows of that shape, from the reduction's largest input, and still fill the card.
bool fills_card(const compiler::RowShape& shape, const ir::Operation& reduction, const Target& target);

}  // namespace weft::gpu
