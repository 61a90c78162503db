// The part of a traced step that turns each process's results into those of the whole batch.
#pragma once

#include "train/team.hpp"
#include "weft/nn/module.hpp"

namespace weft::detail {

/// Make it before the forward pass. It does nothing for a Team that is alone.
class Averaging {
 public:
  /// Gives this process random numbers of its own. `rows` are those of the whole batch.
  Averaging(const Team& team, const nn::Module& model, const Tensors& share, int64_t rows);

  /// Replaces these by their means over the processes, weighted by rows. So too what the forward pass
  /// assigned in the model, such as running statistics, which leaves all processes in the same state.
  void finish(TensorDict& values, std::span<Tensor> gradients = {}) const;

 private:
  const Team& team_;
  double weight_;
  std::vector<std::pair<Variable, ir::ValueId>> before_;
};

}  // namespace weft::detail
