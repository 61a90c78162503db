// The part of a traced step that turns each process's results into those of the whole batch.
#pragma once

#include "train/data_parallel.hpp"
#include "train/terms.hpp"

namespace weft::detail {

/// Make it before the forward pass. It does nothing in a process that is alone.
class Averaging {
 public:
  /// Gives this process random numbers of its own. `rows` are those of the whole batch.
  Averaging(const DataParallel& parallel, const Tensors& share, int64_t rows);

  /// Replaces each term, with its count and its gradients, by that of the whole batch. What the forward pass
  /// assigned, such as running statistics, is averaged by rows, which leaves all processes in the same state.
  void finish(Measured& measured, const std::vector<std::pair<Variable, Tensor>>& assigned) const;

 private:
  DataParallel parallel_;
  double weight_;
};

}  // namespace weft::detail
