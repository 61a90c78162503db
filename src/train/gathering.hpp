// Gathers the summands of a loss that combine in the same way into one term.
#pragma once

#include "train/summands.hpp"

namespace weft::detail {

/// What the terms are for.
enum class Use : uint8_t {
  report,     // the steps' own values, while the weights change; what does not combine goes by rows
  values,     // those of one batch of all the rows
  gradients,  // likewise
};

/// How one summand combines over batches. With none of the first three, it goes by rows.
struct Weighting {
  bool is_sum = false;
  double size = 0;                // of a mean
  std::function<Tensor()> count;  // of a mean whose size is in the data
  /// If defined, `size` is right only while this is false.
  Tensor ignores_labels;
  /// Why it does not combine, as in "the loss is ...", and whether totals that it is computed from may.
  std::string_view obstacle;
  bool has_arguments = false;
};

/// Nothing if summands that differ come from one loop, or one custom gradient, which cannot be taken apart.
std::optional<Terms> gather_terms(LossGraph& graph, Combination whole, const std::vector<Summand>& summands,
                                  const std::vector<Weighting>& weightings, const BatchInfo& info, Use use);

}  // namespace weft::detail
