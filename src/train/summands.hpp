// Reads a recorded loss as a linear combination of reductions over the batch.
#pragma once

#include "train/linear_reader.hpp"

namespace weft::detail {

/// What a masked mean and its like divide by.
struct Count {
  Tensor total;
  double scale = 1;         // makes a sum of it, if it is a mean
  double offset = 0;        // added to keep it from zero
  bool is_guarded = false;  // by a maximum or a choice, to the same end
};

/// A part of a loss that is not itself a combination of others: usually a sum or a mean.
struct Summand {
  Tensor value;
  /// Set if the loss that made it has said what it is.
  const LossNote* note = nullptr;
  std::optional<Count> count;
  /// False for any other function of totals, and for a reduction of the rows that is no sum.
  bool is_linear = true;
  /// How many elements its last operation adds up.
  double size = 1;
  /// Whether that operation is a mean, or a sum, of elements that are not sums themselves.
  bool is_plain_mean = false, is_plain_sum = false;
  /// The constants by which the loss multiplies those elements.
  std::vector<double> factors;
  /// What it would add to the loss if every element were 1.
  double gain = 1;
};

/// A value as a tree of linear operations.
struct Combination {
  Tensor value;
  const Tape::Entry* operation = nullptr;  // null for a summand
  std::vector<Combination> operands;       // those inputs that depend on the batch
  bool has_offset = false;                 // whether it is not 0 when they are
  double offset_gain = 0;  // what all the offsets in it would add to the loss if every weight were 1
  size_t summand = 0;
  int input = 0;  // its position among the inputs of the operation that takes it
};

class LossReader {
 public:
  explicit LossReader(const LossGraph& graph) : graph_(graph), linear_(graph) {}

  /// For a value that depends on the batch. Appends its summands, in an order that its sizes do not affect.
  Combination read(const Tensor& value, std::vector<Summand>& summands) const;
  const LinearReader& linear() const { return linear_; }

 private:
  std::optional<Count> count_in(const Tensor& tensor) const;
  Summand summand_of(const Tensor& value, std::vector<double> factors) const;
  Combination expand(const Tensor& value, const std::vector<double>& factors,
                     std::vector<Summand>& summands) const;

  const LossGraph& graph_;
  LinearReader linear_;
};

}  // namespace weft::detail
