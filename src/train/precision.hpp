// A Trainer's precision, and the loss scaling that float16 needs.
#pragma once

#include <optional>
#include <string_view>

#include "train/optimizers.hpp"
#include "weft/grad.hpp"
#include "weft/nn/module.hpp"

namespace weft::detail {

/// Keeps small gradients within float16's range. All of it happens on the device.
class LossScale {
 public:
  LossScale();

  Tensor scaled(const Tensor& loss) const;
  Gradients unscaled(Gradients gradients) const;
  /// Updates, unless a gradient is not finite: then the optimisers' Variables stay, and the scale is halved.
  /// Gives whether it did, as a scalar.
  Tensor update(const Optimizers& optimizers, const Gradients& gradients) const;

  /// Under their saved names.
  nn::Named<Variable> variables() const;

 private:
  Variable scale_;
  Variable good_updates_;  // since the scale last changed
};

struct Precision {
  explicit Precision(std::string_view name);

  /// Makes a saved Trainer of any precision fit this one.
  void adapt(TensorDict& state) const;

  /// An error if the Trainer would take float16 from the thread, since it then has no loss scale.
  void check_scaling() const;

  /// Otherwise the precision of the calling thread holds.
  bool is_reduced;
  std::optional<LossScale> loss_scale;
};

}  // namespace weft::detail
