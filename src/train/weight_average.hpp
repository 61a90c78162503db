// An exponential moving average of the trained weights.
#pragma once

#include <functional>
#include <optional>

#include "nn/state_dict.hpp"

namespace weft::detail {

class WeightAverage {
 public:
  /// Without a decay there is no average, and nothing here has an effect.
  WeightAverage(const std::vector<Variable>& parameters, std::optional<double> decay);

  /// Inside a step, after an update. `counts` is a boolean scalar, or undefined if the update always does.
  void update(const Tensor& counts) const;

  /// Calls `body` while each parameter holds its average. Waits.
  void in_place_of_weights(const std::function<void()>& body) const;

  /// `names` are the parameters'.
  TensorDict save(const std::vector<std::string>& names) const;
  /// Takes its entries out of a saved Trainer. If there are none, the average starts again.
  Assignments take(std::string_view function, TensorDict& state, const std::vector<std::string>& names) const;

  static constexpr const char* prefix = "trainer.average.";

 private:
  nn::Named<Variable> variables(const std::vector<std::string>& names) const;

  double decay_;
  std::vector<std::pair<Variable, Variable>> pairs_;  // a parameter and its average
  Variable updates_;
};

}  // namespace weft::detail
