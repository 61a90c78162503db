// Decides how each summand of a loss combines over batches.
#pragma once

#include "train/gathering.hpp"

namespace weft::detail {

struct Split {
  Terms terms;
  /// Why there are none, as in "the loss is ...".
  std::string obstacle;
  /// With an obstacle: whether it is only a function of totals that do combine.
  bool has_arguments = false;
  /// If defined, the terms are right only while this is false.
  Tensor ignores_labels;
};

class Splitter {
 public:
  Splitter(const LossRecord& record, const BatchInfo& info, int processes, const Measure& measure);
  ~Splitter();

  /// `value` is the loss, a metric, or a total on the way to one.
  Split split(const Tensor& value, Use use);

  LossGraph& graph() { return graph_; }
  /// Whether the value's operation, with what it takes from outside the batch, is the same for any rows.
  bool ignores_row_count(const Tensor& value) const;

 private:
  struct Doubled;

  void trace_twice_the_rows();
  bool is_evident(const Summand& summand, Use use) const;
  Weighting weighting_of(const Summand& summand, const Summand* doubled, Use use);
  Weighting weighting_of_unrolled(const std::vector<Summand>& summands, const std::vector<Summand>& doubled);
  Weighting weighting_of_noted(const Summand& summand);
  bool serves_as_count(const Summand& summand, const Summand* doubled, Use use);

  const LossRecord& record_;
  const BatchInfo& info_;
  int processes_;
  const Measure& measure_;
  LossGraph graph_;
  std::optional<LossReader> reader_;
  bool tried_doubling_ = false;
  std::unique_ptr<Doubled> doubled_;  // null if the loss takes no other number of rows
};

}  // namespace weft::detail
