// One direction of one recurrent layer, as cuDNN runs it.
#pragma once

#include "backends/cuda/cudnn/recurrent_api.hpp"
#include "backends/cuda/cudnn/session.hpp"
#include "backends/cuda/run/supplier.hpp"

namespace weft::cuda::dnn {

/// Its slots are (x, W_ih, W_hh, state..., both biases or none) and then (y, state...).
struct RecurrentLayer {
  /// cuDNN only runs forward, so a layer that runs in reverse is restated as a mirrored one between two
  /// flips.
  using Direction = ir::calls::Recurrence::Direction;

  RnnCell cell = lstm;
  Direction direction = Direction::forward;
  DType dtype = float32;
  int steps = 0, batch = 0, features = 0, units = 0;
  bool has_biases = false;

  int gates() const { return cell == lstm ? 4 : (cell == gru ? 3 : 1); }
  int states() const { return cell == lstm ? 2 : 1; }
};

/// Nothing for another operation, or for sizes beyond cuDNN's integers.
std::optional<RecurrentLayer> as_recurrent_layer(const ir::Operation& operation);

/// Runs the layer forward in time, whatever its direction. Nothing if cuDNN refuses.
std::optional<Routine> prepare_recurrent_layer(const Session& session, const RecurrentLayer& layer,
                                               RnnAlgorithm algorithm, bool tf32,
                                               const std::string& description);

}  // namespace weft::cuda::dnn
