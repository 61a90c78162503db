// The loop of `evaluate`.
#include <limits>

#include "core/check.hpp"
#include "nn/module_state.hpp"
#include "train/resident_feed.hpp"
#include "train/trainer_state.hpp"

namespace weft::detail {
namespace {

/// Calls `body` with the model in eval mode, and then gives each of its parts its own mode back. Both go
/// through the model's own `train`, which may do more than set the flags.
void in_eval_mode(const TrainerState& trainer, const std::function<void()>& body) {
  std::vector<std::pair<detail::Setting, int64_t>> modes;
  for (const nn::Module& module : trainer.model.modules())
    modes.emplace_back(module.state().training, module.state().training.peek());
  const auto restore = [&] {
    trainer.set_mode(modes.front().second != 0);
    for (const auto& [training, mode] : modes) training.set(mode);
  };
  try {
    trainer.set_mode(false);
    body();
  } catch (...) {
    restore();
    throw;
  }
  restore();
}

/// A `load` cannot trace a loss that takes trees, so the Variables that it assigns may still await their
/// values.
void finish_loading(TrainerState& trainer, const std::vector<TensorState>& batch, const FormPointer& form) {
  LossVariables found = trainer.with_found_variables(trainer.loss_variables, batch, form);
  found.deliver();
  trainer.loss_variables = std::move(found);
}

}  // namespace

void check_not_transformed(std::string_view function) {
  if (is_transforming()) fail<ValueError>("{}: it cannot run inside compile or grad.", function);
}

Means evaluate_on(TrainerState& trainer, const data::Batches& batches, const EvaluateOptions& options) {
  check_not_transformed("evaluate");
  const bool is_free = trainer.options.device == "auto";
  trainer.place(is_free ? trainer.parameters().front().device() : trainer.training.device);
  Stepper& stepper = trainer.evaluation;
  stepper.metrics.clear();
  trainer.running_functions.clear();
  const int64_t steps_before = stepper.steps;
  LoaderState* const loader = batches.loader() ? &batches.loader()->state() : nullptr;
  StreamFeed stream(stepper, batches);
  if (trainer.loss_variables.awaits_trace() && batches.defined()) {
    loader != nullptr
        ? finish_loading(trainer, loader->batch_types(), loader->form)
        : finish_loading(trainer, states_of(stream.first_batch().tensors), stream.first_batch().form);
  }
  const auto run_epoch = [](Feed& feed) {
    while (feed.advance(std::numeric_limits<int64_t>::max(), 1).epochs == 0) {
    }
  };
  const auto run = [&] {
    if (loader != nullptr) {
      if (trainer.parallel.size() > 1) trainer.parallel.check_same_data(loader->fingerprint());
      // The order does not matter here, and the Loader keeps its place in the training.
      Cursor cursor;
      run_epoch(*loader_feed(stepper, *loader, cursor, false));
    } else if (batches.defined()) {
      run_epoch(stream);
    } else {
      EmptyFeed empty(stepper, 1);
      run_epoch(empty);
    }
  };
  in_eval_mode(trainer, [&] { options.averaged ? trainer.average.in_place_of_weights(run) : run(); });
  stepper.metrics.close();
  Means means = stepper.metrics.take().at(0);
  trainer.running_functions.finish(means, stepper.steps - steps_before > 1 || trainer.parallel.size() > 1);
  return means;
}

}  // namespace weft::detail
