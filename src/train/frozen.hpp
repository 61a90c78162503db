// Checkpoints that leave out what training does not change. They hold its checksums instead, so that they
// load only beside the same values.
#pragma once

#include "train/loss_variables.hpp"

namespace weft::detail {

class FrozenWeights {
 public:
  explicit FrozenWeights(const std::vector<Variable>& trained);

  /// After a trace of a step.
  void note(const LossRecord& record);
  /// Replaces the entries of the model's frozen Variables by their checksums. Reads them all, and waits.
  void leave_out(const nn::Module& model, TensorDict& state) const;

  /// Takes the checksums out of a saved Trainer, and gives the model's Variables that they stand for. A
  /// ValueError if one now has other values.
  static LossVariables::Known take(std::string_view function, const nn::Module& model, TensorDict& state);
  /// After loading such a state. What it held must stay in the next one.
  void note_loaded(const nn::Module& model, const LossVariables::Known& left_out);

 private:
  LossVariables::Known changing_;
  bool knows_buffers_ = false;  // which of them a step assigns
};

}  // namespace weft::detail
