// A Trainer's optimisers, as one over all their parameters.
#pragma once

#include "optim/optimizer.hpp"

namespace weft::detail {

class Optimizers {
 public:
  /// A ValueError if there is none, or if two share a parameter.
  explicit Optimizers(std::vector<optim::Optimizer> all);

  /// Those of each in turn.
  const std::vector<Variable>& parameters() const { return parameters_; }
  /// The optimiser of the parameter at that position, and its position there.
  std::pair<const OptimizerState&, size_t> owner_of(size_t parameter) const;

  /// Every Variable that an update may change, apart from the parameters.
  std::vector<Variable> variables() const;
  void update(const Gradients& gradients) const;
  /// The rate of each group's next update, in float64.
  Tensors rates() const;

  /// `names` are the parameters'.
  TensorDict save(const std::vector<std::string>& names) const;
  /// Takes what `save` gave out of the state and checks it. Gives the function that loads it, which cannot
  /// fail.
  std::function<void()> loading(std::string_view function, TensorDict& state,
                                const std::vector<std::string>& names) const;
  /// Whether a saved entry is the state of a parameter.
  bool is_slot(const std::string& entry) const;

 private:
  OptimizerState::Names names_for(size_t optimizer, const std::vector<std::string>& names) const;

  std::vector<optim::Optimizer> all_;
  std::vector<Variable> parameters_;
  std::vector<size_t> firsts_;  // where each one's parameters start
};

}  // namespace weft::detail
