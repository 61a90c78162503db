// What a Trainer learns from the Variables that a trace of its loss has used.
#include <algorithm>

#include "core/check.hpp"
#include "nn/module_state.hpp"
#include "tensor/watching.hpp"
#include "train/checkpoint.hpp"
#include "train/trainer_state.hpp"
#include "weft/random.hpp"

namespace weft::detail {

LossVariables::Known TrainerState::known_variables() const {
  LossVariables::Known known{&random::state().state()};
  for (const auto& [name, variable] : state_variables(model)) known.insert(&variable.state());
  for (const Variable& parameter : parameters()) known.insert(&parameter.state());
  return known;
}

void TrainerState::watch_finite(const Variable& variable) {
  if (!is_floating(variable.dtype()) || was_finite.contains(&variable.state())) return;
  const EagerScope eager;
  const Tensor value = variable;
  if (!is_traced(value))
    was_finite.emplace(&variable.state(), std::pair(variable, is_worth_saving(to_host(value))));
}

void TrainerState::note_uses(const LossRecord& record) {
  const std::vector<Variable>& parameters = optimizers.parameters();
  is_used.resize(parameters.size());
  LossVariables::Known in_model;
  for (const auto& [name, variable] : state_variables(model)) in_model.insert(&variable.state());
  for (size_t i = 0; i < parameters.size(); ++i) {
    const VariableState* parameter = &parameters[i].state();
    if (in_model.contains(parameter)) continue;
    is_used[i] = is_used[i] || record.log.is_used.contains(parameter);
    if (is_used[i]) continue;
    fail<ValueError>(
        "Trainer: the optimiser holds parameters that neither the model nor the loss has, such as parameter "
        "{}, "
        "of shape {}. If a layer was replaced, make the optimiser after that, so that it trains the new one.",
        i, shape_text(parameters[i].shape()));
  }
  LossVariables found = loss_variables;
  found.note(record, known_variables());
  found.deliver();
  loss_variables = std::move(found);
  for (const auto& [variable, before] : record.log.assigned) watch_finite(variable);
  frozen.note(record);
}

LossVariables TrainerState::with_found_variables(LossVariables variables,
                                                 const std::vector<TensorState>& batch,
                                                 const FormPointer& form) const {
  std::optional<LossRecord> record;
  try {
    const auto function = [&](const Tensors& inputs) {
      record.emplace([&](const Tensors& given) { return measure(*this, given, form); }, inputs);
      return Tensors();
    };
    trace_watched([&] { return trace("Trainer", batch, function); });
  } catch (const std::exception&) {
    return variables;  // The loss is not ready for such a batch, so the first step finds them.
  }
  variables.note(record.value(), known_variables());
  return variables;
}

std::vector<std::pair<Variable, Tensor>> without_random_state(
    std::vector<std::pair<Variable, Tensor>> assigned) {
  std::erase_if(assigned, [](const auto& each) { return each.first.is(random::state()); });
  return assigned;
}

}  // namespace weft::detail
