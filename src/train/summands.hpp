// Reads a recorded loss as a linear combination of reductions over the batch.
#pragma once

#include <unordered_map>
#include <unordered_set>

#include "train/terms.hpp"

namespace weft::detail {

/// A part of a loss that is not itself a combination of others: usually a sum or a mean.
struct Summand {
  /// Set if the loss that made it has said what it is.
  const LossNote* note = nullptr;
  /// Set if it is divided by a sum, as a masked mean is.
  Tensor divisor;
  /// How many elements its last operation adds up.
  double size = 1;
  /// Whether that operation is a mean, or a sum, of elements that are not sums themselves.
  bool is_plain_mean = false, is_plain_sum = false;
  /// The constants by which the loss multiplies those elements.
  std::vector<double> factors;
  /// What it would add to the loss if every element were 1. A sum's grows with the rows, and a mean's does
  /// not.
  double gain = 1;
};

/// A value as a tree of linear operations.
struct Combination {
  Tensor value;
  const Tape::Entry* operation = nullptr;  // null for a summand
  std::vector<Combination> operands;       // those inputs that depend on the batch
  bool has_offset = false;                 // whether it is not 0 when they are
  size_t summand = 0;
  int input = 0;  // its position among the inputs of the operation that takes it
};

class LossReader {
 public:
  explicit LossReader(const LossRecord& record);

  bool depends_on_batch(const Tensor& tensor) const { return dependent_.contains(&tensor.state()); }
  /// For a value that depends on the batch. Appends its summands, in an order that its sizes do not affect.
  Combination read(const Tensor& value, std::vector<Summand>& summands) const;
  /// The position of the batch's tensor whose elements these are, perhaps sliced or reshaped.
  std::optional<size_t> source_in_batch(const Tensor& tensor) const;

 private:
  /// A way from a nest's result down its linear operations, to a read of `input` or to something else.
  struct Path {
    std::vector<double> factors;
    double size = 1;
    int input = -1;
  };
  struct Paths {
    std::vector<Path> all;
    bool has_offset = false;
  };
  class NestReader;

  const Tape::Entry* producer(const Tensor& tensor) const;
  bool is_total(const Tensor& tensor) const;
  Paths paths_of(const Tape::Entry& entry) const;
  double gain_of(const Tensor& tensor) const;
  bool comes_from_sum(const Tensor& tensor) const;
  Tensor divisor_of(const Tape::Entry& entry) const;
  Summand summand_of(const Tensor& value, std::vector<double> factors) const;
  Combination expand(const Tensor& value, const std::vector<double>& factors,
                     std::vector<Summand>& summands) const;

  const LossRecord& record_;
  std::unordered_map<const TensorState*, const Tape::Entry*> producers_;
  std::unordered_map<const TensorState*, const LossNote*> notes_;
  std::unordered_set<const TensorState*> dependent_;
  std::unordered_set<const TensorState*> joined_totals_;  // such as a stack of losses
  mutable std::unordered_map<const TensorState*, double> gains_;
};

}  // namespace weft::detail
