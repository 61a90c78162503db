// What a Trainer holds, and the step that it compiles.
#pragma once

#include <optional>
#include <vector>

#include "data/loader.hpp"
#include "optim/clip.hpp"
#include "train/accumulator.hpp"
#include "train/frozen.hpp"
#include "train/loss_variables.hpp"
#include "train/optimizers.hpp"
#include "train/pace.hpp"
#include "train/precision.hpp"
#include "train/reports.hpp"
#include "train/running_functions.hpp"
#include "train/stream_feed.hpp"
#include "train/weight_average.hpp"
#include "weft/trainer.hpp"

namespace weft::detail {

/// Where training stands in a Loader. The sizes tell whether another Loader can go on from there.
struct DataPosition {
  int64_t rows = 0, used_rows = 0, batch_size = 0;
  int64_t has_seed = 0, seed = 0;
  int64_t epoch = 0, batch = 0;
};

struct TrainerState {
  TrainerState(const nn::Module& model, Loss loss, Optimizers optimizers, TrainerOptions options);
  TrainerState(const TrainerState&) = delete;
  TrainerState& operator=(const TrainerState&) = delete;

  /// Those that it trains.
  const std::vector<Variable>& parameters() const { return optimizers.parameters(); }
  /// The parameters of the optimisers and of the model, frozen ones included. Some may come twice.
  std::vector<Variable> weights() const;
  /// Moves the model and the optimiser's parameters, and takes note of their type.
  void place(Device device);
  /// Places them for about `steps` steps on batches like this one, choosing the device if it is "auto".
  void place_for(const std::vector<TensorState>& batch, const FormPointer& form, double steps, bool resident);
  void place_for(const LoaderState& loader, const FitOptions& options);
  /// Takes over a position that was loaded, if it fits this Loader.
  void resume(LoaderState& loader);
  void note_position(const LoaderState& loader);
  void note_position(const Bookmark& mark);
  /// Gives every process the model, the optimiser and the random state of the first.
  void share_state() const;
  /// After a trace of the loss: checks the optimiser's parameters, and finds what else the loss assigns.
  void note_uses(const LossRecord& record);
  /// The `variables` with those that a trace on such a batch finds, if the loss takes it.
  LossVariables with_found_variables(LossVariables variables, const std::vector<TensorState>& batch,
                                     const FormPointer& form) const;
  /// Those that a checkpoint has names for.
  LossVariables::Known known_variables() const;
  /// Notes whether it is finite now. If so, `save` refuses once it is not.
  void watch_finite(const Variable& variable);
  /// The metrics of the last step, in the types in which they were stored.
  TensorDict last_values() const;

  nn::Module model;
  Loss loss;
  Optimizers optimizers;
  TrainerOptions options;
  Precision precision{options.precision};
  GradientLimit gradient_limit{options.clip_grad_norm};
  DataParallel parallel{options.distributed};
  bool has_device = false;
  double planned_steps = 0;  // what "auto" last chose for

  /// Calls the model's own `train`.
  std::function<void(bool)> set_mode = [this](bool mode) { model.train(mode); };
  std::vector<bool> is_used;  // by the loss, for the optimiser's parameters outside the model
  LossVariables loss_variables;
  std::unordered_map<const VariableState*, std::pair<Variable, bool>> was_finite;

  Accumulator accumulator{parameters()};
  WeightAverage average{parameters(), options.ema_decay};
  FrozenWeights frozen{parameters()};
  Refusals refusals;  // of training
  RunningFunctions running_functions;
  Stepper training, evaluation;
  Pace pace;

  StepReports reports;

  ProgramCache on_steps, on_rates;
  ProgramCache::Call step_call;  // kept, so that a step builds none
  FormPointer step_form;

  DataPosition position;
  Bookmark bookmark;  // instead of `position`, in an iterable
  Bookmarks bookmarks;
  bool position_was_loaded = false;
  EpochPart loaded_part;  // of the epoch at `position`, if it was saved during `fit`
};

/// The loss and the metrics of a batch, as scalars.
TensorDict measure(const TrainerState& trainer, const Tensors& batch, const FormPointer& form);
/// The same for a batch of which this process has a share.
Measured evaluate_share(TrainerState& trainer, const Tensors& share, const BatchInfo& info);

Means evaluate_on(TrainerState& trainer, const data::Batches& batches, const EvaluateOptions& options);
void check_not_transformed(std::string_view function);

enum class Purpose : uint8_t {
  step,      // only the values are wanted
  fit,       // the terms are, for the running metrics
  estimate,  // the trace only shows how much work a step is
};
/// The same, with the gradients added up or, if `update`, applied.
Measured train_on(TrainerState& trainer, const Tensors& share, BatchInfo info, bool update, Purpose purpose);
void apply_accumulated(const TrainerState& trainer);

/// Draws go on whatever becomes of a step, and each process has its own.
std::vector<std::pair<Variable, Tensor>> without_random_state(
    std::vector<std::pair<Variable, Tensor>> assigned);

std::vector<TensorState> states_of(const Tensors& batch);

}  // namespace weft::detail
