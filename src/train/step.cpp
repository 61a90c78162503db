// The function that a Trainer traces.
#include <algorithm>

#include "core/check.hpp"
#include "nn/layer_name.hpp"
#include "ops/backward.hpp"
#include "tensor/apply.hpp"
#include "tensor/autocast.hpp"
#include "tensor/narrowing.hpp"
#include "tensor/numerics.hpp"
#include "train/averaging.hpp"
#include "train/trainer_state.hpp"
#include "weft/ops.hpp"

namespace weft::detail {
namespace {

using EarlierValues = std::vector<std::pair<Variable, Tensor>>;

void undo_unless(const Tensor& holds, const EarlierValues& earlier) {
  for (const auto& [variable, before] : earlier) variable.assign(where(holds, variable, before));
}

Tensor has_finite_gradients(const Terms& loss) {
  Tensor finite;
  for (const auto& [key, term] : loss) {
    for (const Tensor& gradient : term.gradients) {
      if (!gradient.defined()) continue;
      const Tensor own = all(isfinite(term.count.defined() ? times_count(gradient, term.count) : gradient));
      finite = finite.defined() ? logical_and(finite, own) : own;
    }
  }
  return finite;
}

Tensors summed_gradients(const Terms& loss) {
  Tensors total = loss.begin()->second.gradients;
  for (auto term = std::next(loss.begin()); term != loss.end(); ++term) {
    for (size_t i = 0; i < total.size(); ++i) {
      const Tensor& part = term->second.gradients[i];
      if (part.defined()) total[i] = total[i].defined() ? total[i] + part : part;
    }
  }
  return total;
}

void apply_update(const TrainerState& trainer, Accumulator::Update update) {
  const std::vector<Variable>& parameters = trainer.parameters();
  for (size_t i = 0; i < parameters.size(); ++i) {
    if (!update.gradients[i].defined()) update.gradients[i] = no_gradient_for(parameters[i]);
  }
  const Gradients gradients = trainer.gradient_limit.apply({parameters, std::move(update.gradients)});
  std::map<size_t, EarlierValues> earlier;
  std::map<size_t, Tensor> updates_before;
  for (const auto& [i, is_reached] : update.conditions) {
    const auto [state, own] = trainer.optimizers.owner_of(i);
    state.lags[own].set(1);
    earlier[i].emplace_back(parameters[i], parameters[i]);
    for (const Variable& slot : state.slots[own]) {
      follow_type(slot, parameters[i]);
      earlier[i].emplace_back(slot, slot);
    }
    updates_before[i] = state.updates;
  }
  Tensor counts;
  if (const std::optional<LossScale>& scale = trainer.precision.loss_scale) {
    counts = scale->update(trainer.optimizers, gradients);
  } else {
    trainer.optimizers.update(gradients);
  }
  for (const auto& [i, is_reached] : update.conditions) {
    const auto [state, own] = trainer.optimizers.owner_of(i);
    undo_unless(is_reached, earlier[i]);
    state.leave_out({own}, where(is_reached, 0, state.updates - updates_before[i]));
  }
  trainer.average.update(counts);
}

/// The forward pass, and a backward pass for each term of the loss that has to be kept apart.
class Differentiation {
 public:
  Differentiation(TrainerState& trainer, const Tensors& share, const BatchInfo& info, Purpose purpose,
                  bool by_term) {
    const std::vector<Variable>& parameters = trainer.parameters();
    const std::optional<LossScale>& scale = trainer.precision.loss_scale;
    const Measure measured_by = [&](const Tensors& batch) { return measure(trainer, batch, info.form); };
    Tape tape;
    Tensors watched, roots;
    for (const Variable& parameter : parameters) watched.push_back(tape.watch(parameter));
    tape.record([&] {
      const LossRecord record(measured_by, share);
      trainer.note_uses(record);
      assigned = without_random_state(record.log.assigned);
      const bool splits = by_term || purpose == Purpose::fit;
      const bool combines = by_term && (trainer.training.accumulates() || trainer.parallel.size() > 1);
      measured = splits ? split_into_terms(record, info, trainer.parallel.size(), measured_by,
                                           combines ? &trainer.refusals : nullptr)
                        : unsplit(record.values);
      if (!by_term) whole_ = unsplit(record.values).at("loss");
      for (const auto& [key, term] : loss()) roots.push_back(scale ? scale->scaled(term.value) : term.value);
    });
    if (std::ranges::none_of(roots, [&](const Tensor& root) { return tape.takes_gradient(root); })) {
      fail<ValueError>(
          "Trainer: the loss depends on none of the optimiser's parameters, so nothing would be learnt. The "
          "loss "
          "function must call the model itself and return a tensor.");
    }
    for (size_t next = 0; auto& [key, term] : loss()) {
      const Tensor& root = roots[next++];
      term.gradients =
          flow_back(tape, {root}, {Cotangent{filled(type_of(root), 1, placement_of(root))}}, watched);
    }
  }

  /// The terms that have the gradients.
  Terms& loss() { return whole_.empty() ? measured.at("loss") : whole_; }

  Measured measured;
  EarlierValues assigned;  // by the forward pass

 private:
  Terms whole_;
};

void unscale(const LossScale& scale, const std::vector<Variable>& parameters, Tensors& gradients) {
  for (size_t i = 0; i < gradients.size(); ++i) {
    if (gradients[i].defined()) gradients[i] = scale.unscaled({{parameters[i]}, {gradients[i]}})[0];
  }
}

}  // namespace

TensorDict measure(const TrainerState& trainer, const Tensors& batch, const FormPointer& form) {
  const DType dtype = trainer.parameters().front().dtype();
  std::optional<PrecisionScope> own_precision;
  if (trainer.precision.is_reduced) {
    if (dtype != float32) {
      fail<TypeError>(
          "Trainer: precision \"{}\" needs float32 weights, but they are {}. Convert the model with to().",
          trainer.options.precision, to_string(dtype));
    }
    own_precision.emplace(trainer.options.precision);
  }
  if (precision_allows_tf32()) TracedNumerics::allow_tf32();
  const InLoss in_loss(trainer.weights());
  Tensors arguments;
  for (const Tensor& part : batch) arguments.push_back(in_loss.admitted(part));
  const InLayer root(trainer.model);
  auto [loss, values] = trainer.loss.on({arguments, form});
  if (loss.size() != 1 || !is_floating(loss.dtype()) || is_complex(loss.dtype())) {
    fail<ValueError>("Trainer: the loss must be a floating scalar, but it is {}. Reduce it with mean or sum.",
                     to_string(type_of(loss)));
  }
  if (values.contains("loss")) fail<ValueError>("Trainer: a metric must not be named \"loss\".");
  for (auto& [name, value] : values) {
    value = strengthened(value.ndim() > 0 ? mean(value) : widened(value));
  }
  values.emplace("loss", widened(loss.ndim() == 0 ? loss : reshape(loss, {})));
  return values;
}

Measured evaluate_share(TrainerState& trainer, const Tensors& share, const BatchInfo& info) {
  const Averaging averaging(trainer.parallel, share, info.rows);
  const Measure measured_by = [&](const Tensors& batch) { return measure(trainer, batch, info.form); };
  const LossRecord record(measured_by, share);
  return trainer.running_functions.add(
      record, info, trainer.parallel.size(), measured_by,
      [&](Measured& measured) { averaging.finish(measured, without_random_state(record.log.assigned)); });
}

Measured train_on(TrainerState& trainer, const Tensors& share, BatchInfo info, bool update, Purpose purpose) {
  trainer.precision.check_scaling();
  const bool is_trial = purpose == Purpose::estimate;
  const bool accumulates = !is_trial && trainer.training.accumulates();
  const bool exchanges = !is_trial && trainer.parallel.exchanges();
  // The shares of one batch have rows of the same shapes.
  if (exchanges && !accumulates) info.has_fixed_rows = true;

  const Averaging averaging(is_trial ? DataParallel() : trainer.parallel, share, info.rows);
  Differentiation step(trainer, share, info, purpose, accumulates || exchanges);
  averaging.finish(step.measured, step.assigned);
  Terms& loss = step.loss();
  if (const std::optional<LossScale>& scale = trainer.precision.loss_scale) {
    for (auto& [key, term] : loss) unscale(*scale, trainer.parameters(), term.gradients);
    if (!step.assigned.empty()) {
      if (const Tensor finite = has_finite_gradients(loss); finite.defined())
        undo_unless(finite, step.assigned);
    }
  }
  if (accumulates) trainer.accumulator.add(loss, info.rows);
  if (update) accumulates ? apply_accumulated(trainer) : apply_update(trainer, {summed_gradients(loss)});
  return std::move(step.measured);
}

void apply_accumulated(const TrainerState& trainer) { apply_update(trainer, trainer.accumulator.take()); }

}  // namespace weft::detail
