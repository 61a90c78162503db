// What a Trainer holds, and the step that it compiles.
#pragma once

#include <optional>
#include <vector>

#include "data/loader.hpp"
#include "optim/clip.hpp"
#include "train/pace.hpp"
#include "train/precision.hpp"
#include "train/stepper.hpp"
#include "weft/trainer.hpp"

namespace weft::detail {

/// Where training stands in a Loader. The sizes tell whether another Loader can go on from there.
struct DataPosition {
  int64_t rows = 0, used_rows = 0, batch_size = 0;
  int64_t has_seed = 0, seed = 0;
  int64_t epoch = 0, batch = 0;
};

struct TrainerState {
  TrainerState(const nn::Module& model, Loss loss, const optim::Optimizer& optimizer, TrainerOptions options);
  TrainerState(const TrainerState&) = delete;
  TrainerState& operator=(const TrainerState&) = delete;

  /// Moves the model and the optimiser's parameters, and takes note of their type.
  void place(Device device);
  /// Places them for about `steps` steps on batches like this one, choosing the device if it is "auto".
  void place_for(const std::vector<TensorState>& batch, double steps, bool resident);
  void place_for(const LoaderState& loader, const FitOptions& options);
  /// Takes over a position that was loaded, if it fits this Loader.
  void resume(LoaderState& loader);
  void note_position(const LoaderState& loader);
  /// Gives every process the model, the optimiser and the random state of the first.
  void share_state() const;

  nn::Module model;
  Loss loss;
  optim::Optimizer optimizer;
  TrainerOptions options;
  Precision precision{options.precision};
  GradientLimit gradient_limit{options.clip_grad_norm};
  Team team{options.distributed};
  bool has_device = false;
  double planned_steps = 0;  // what "auto" last chose for

  /// Gradients times rows, then the rows, since the last update. Empty unless it accumulates.
  std::vector<Variable> accumulated;
  Stepper training, evaluation;
  Pace pace;

  ProgramCache on_steps;
  ProgramCache::Call step_call;  // kept, so that a step builds none

  DataPosition position;
  bool position_was_loaded = false;
  EpochPart loaded_part;  // of the epoch at `position`, if it was saved during `fit`
};

/// The loss and the metrics of a batch, as scalars.
TensorDict measure(const TrainerState& trainer, const Tensors& batch);
/// The same for a batch of that many rows, of which this process has a share.
TensorDict evaluate_share(const TrainerState& trainer, const Tensors& share, int64_t rows);
/// The same, with the gradients added up or, if `update`, applied.
TensorDict train_on(const TrainerState& trainer, const Tensors& batch, int64_t rows, bool update);

std::vector<TensorState> states_of(const Tensors& batch);

}  // namespace weft::detail
