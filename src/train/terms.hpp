// The loss of several batches together, from the losses of each.
//
// A loss is split into terms that combine in different ways: a mean over the rows, a sum, and means over
// other things, such as the labels that are not ignored. Accumulation, evaluation and several processes all
// add up each term on its own, and so give what one batch of all the rows would.
#pragma once

#include <functional>
#include <map>
#include <string>

#include "nn/loss_notes.hpp"
#include "tensor/context.hpp"
#include "weft/batch.hpp"

namespace weft::detail {

struct Term {
  Tensor value;
  Tensor count;       // float64: what a term of neither kind below is the mean of
  Tensors gradients;  // one for each parameter, undefined for those that it does not reach
};

/// They add up to a loss or a metric. The same loss gives its terms the same keys on every batch.
using Terms = std::map<std::string, Term>;
/// The key of all that is a mean over the rows, does not depend on the batch, or compares rows with each
/// other.
inline const std::string rows_term = "rows";
/// The key of all that grows with the rows.
inline const std::string sum_term = "sum";

/// The "loss" and each metric.
using Measured = std::map<std::string, Terms>;

Tensor total_of(const Terms& terms);
/// value * count, or 0 without a count: a mean of nothing may be NaN.
Tensor times_count(const Tensor& value, const Tensor& count);
/// total / count, or 0 without a count.
Tensor over_count(const Tensor& total, const Tensor& count);

/// What is known of a batch before the step is traced. The more, the fewer terms a loss has.
struct BatchInfo {
  int64_t rows = 1;  // of all processes together
  /// Whether the batches that it is combined with have rows of the same shapes.
  bool has_fixed_rows = false;
  /// A bit for each of the first tensors that is known to hold no negative number, so no ignored label.
  int64_t not_negative = 0;
  FormPointer form;
};

using Measure = std::function<TensorDict(const Tensors& batch)>;

/// One call of a loss, with all that it did.
struct LossRecord {
  LossRecord(const Measure& measure, Tensors batch);

  Tensors batch;
  Tape::Log log;
  std::vector<LossNote> notes;
  TensorDict values;
};

/// Each value as one term, weighted by rows.
Measured unsplit(const TensorDict& values);

/// Errors for losses that do not combine, where only the data shows that. A step notes them, and the host
/// raises them later.
class Refusals {
 public:
  /// `obstacle` is as in "the loss is ...", and `applies` a bool scalar.
  void add(const std::string& name, std::string_view obstacle, const Tensor& applies);
  void add_for_labels(const std::string& name, const Tensor& ignores_labels);
  /// Waits for the device, unless none was ever added.
  void raise() const;
  void clear() const;

 private:
  std::map<std::string, Variable> flags_;  // by message
};

/// Splits the record's values. `processes` share the batch, and must all arrive at the same keys. With
/// `refusals` the gradients of the loss will be combined, and a loss for which that cannot be right is a
/// ValueError.
///
/// One trace cannot tell `sum(x) / rows` from `sum(x) / 32`, so where that matters it traces `measure` once
/// more, on twice the rows, and sees which terms grow.
Measured split_into_terms(const LossRecord& record, const BatchInfo& info, int processes,
                          const Measure& measure, Refusals* refusals);

}  // namespace weft::detail
