#include "optim/optimizer.hpp"

#include <cmath>
#include <limits>
#include <map>
#include <unordered_map>

#include "core/check.hpp"
#include "ops/host_values.hpp"
#include "tensor/autocast.hpp"
#include "tensor/naming.hpp"
#include "tensor/pairs.hpp"
#include "weft/creation.hpp"
#include "weft/elementwise.hpp"
#include "weft/indexing.hpp"
#include "weft/manipulation.hpp"

namespace weft {
namespace {

using detail::OptimizerState;
using detail::UpdateRule;

Tensor rate_tensor(std::string_view function, const optim::LearningRate& rate) {
  if (rate.schedule) return detail::host_scalar(std::numeric_limits<double>::quiet_NaN());
  detail::check_not_negative(function, "lr", rate.number);
  return detail::host_scalar(rate.number);
}

Tensors own_gradients(const OptimizerState& state, const Gradients& gradients) {
  std::unordered_map<const detail::VariableState*, size_t> positions;
  for (size_t i = 0; i < gradients.size(); ++i) positions.emplace(&gradients.variables()[i].state(), i);
  Tensors own;
  for (const Variable& parameter : state.parameters) {
    const auto found = positions.find(&parameter.state());
    if (found == positions.end()) {
      fail<ValueError>(
          "{}: there is no gradient for parameter {}, of shape {}. Differentiate by all of the optimiser's "
          "parameters.",
          state.name, own.size(), shape_text(parameter.shape()));
    }
    own.push_back(gradients[found->second]);
    if (own.back().shape() != parameter.shape()) {
      fail<ShapeError>("{}: parameter {} has shape {}, but its gradient has {}.", state.name, own.size() - 1,
                       shape_text(parameter.shape()), shape_text(own.back().shape()));
    }
  }
  return own;
}

void update_parameter(const UpdateRule::Step& step, const Variable& parameter, const Tensor& gradient,
                      const std::vector<Variable>& slots, bool takes_complex) {
  const DType dtype = compute_type(parameter.dtype());
  const auto given = [&](const Tensor& x) { return takes_complex ? x : detail::in_pairs(x); };
  const auto taken = [&](const Tensor& x) {
    return x.dtype() == dtype ? x : detail::out_of_pairs(x, parameter);
  };
  Tensors values;
  for (const Variable& slot : slots) values.push_back(given(slot));
  const Tensor next = step(given(astype(parameter, dtype)), given(astype(gradient, dtype)), values);
  parameter.assign(astype(taken(next), parameter.dtype()));
  for (size_t i = 0; i < slots.size(); ++i) slots[i].assign(taken(values[i]));
}

void update_all(const OptimizerState& state, const Tensors& gradients) {
  const detail::CommonName name(detail::name_if_wanted({state.name, " update"}), false);
  const Tensor count = state.updates + 1;
  std::vector<size_t> unreached;
  for (const OptimizerState::Group& group : state.groups) {
    std::map<DType, UpdateRule::Step> steps;
    for (const size_t i : group.members) {
      if (gradients[i].state().unreached) {
        unreached.push_back(i);
        continue;
      }
      const DType dtype = real_type(compute_type(state.parameters[i].dtype()));
      const bool lags = state.lags[i].get() != 0;
      UpdateRule::Step own;
      UpdateRule::Step& step = lags ? own : steps[dtype];
      if (!step) {
        const Tensor own_count = lags ? count - state.skipped.value()(static_cast<int64_t>(i)) : count;
        step = group.rule.begin({state.rate_of(group, dtype), astype(own_count, dtype), group.numbers});
      }
      update_parameter(step, state.parameters[i], gradients[i], state.slots[i], group.rule.takes_complex);
    }
  }
  state.leave_out(unreached, detail::host_scalar(int64_t{1}));
  state.updates.assign(count);
}

}  // namespace

Variable detail::new_slot(const Variable& parameter) {
  return roaming_variable(host_zeros({compute_type(parameter.dtype()), parameter.shape()}));
}

void detail::follow_type(const Variable& slot, const Variable& parameter) {
  const DType dtype = compute_type(parameter.dtype());
  if (slot.dtype() == dtype) return;
  const EagerScope eager;
  reset_variable(slot, astype(slot, dtype));
}

OptimizerState::OptimizerState(std::string_view optimizer)
    : name(optimizer),
      updates(roaming_variable(host_scalar(int64_t{0}))),
      skipped(roaming_variable(host_zeros({int64, {0}}))) {}

void OptimizerState::add_group(const optim::Parameters& members, const optim::LearningRate& rate,
                               NamedOptions options) {
  const UpdateRule rule = rule_for(options);
  Group group{rule,
              {},
              roaming_variable(rate_tensor(name, rate)),
              rate.schedule,
              std::move(options),
              RuleNumbers(rule.numbers)};
  const size_t first = parameters.size();
  std::unordered_map<const VariableState*, size_t> positions;
  for (size_t i = 0; i < first; ++i) positions.emplace(&parameters[i].state(), i);
  for (const Variable& parameter : members.variables) {
    const auto [found, is_new] = positions.emplace(&parameter.state(), parameters.size());
    if (found->second < first) {
      fail<ValueError>("{}: parameter {}, of shape {}, is in two groups.", name, found->second,
                       shape_text(parameter.shape()));
    }
    if (!is_new) continue;
    if (!is_floating(parameter.dtype())) {
      fail<TypeError>("{}: parameter {} must be floating, but it is {}.", name, parameters.size(),
                      to_string(parameter.dtype()));
    }
    group.members.push_back(parameters.size());
    parameters.push_back(parameter);
    std::vector<Variable>& own = slots.emplace_back();
    while (own.size() < group.rule.slots.size()) own.push_back(new_slot(parameter));
  }
  groups.push_back(std::move(group));
  skipped = roaming_variable(host_zeros({int64, {std::ssize(parameters)}}));
  lags.resize(parameters.size());
}

Tensor OptimizerState::rate_of(const Group& group, DType dtype) const {
  rule_changes.get();
  Tensor number = astype(group.rate, dtype);
  if (!group.schedule) return number;
  const Tensor scheduled = group.schedule(updates);
  if (scheduled.size() != 1) {
    fail<ShapeError>("{}: the schedule must give one rate, but it gave shape {}.", name,
                     shape_text(scheduled.shape()));
  }
  return where(isnan(number), astype(reshape(scheduled, {}), dtype), number);
}

void OptimizerState::follow_types() const {
  for (size_t i = 0; i < parameters.size(); ++i) {
    for (const Variable& slot : slots[i]) follow_type(slot, parameters[i]);
  }
}

OptimizerState::Group& OptimizerState::group_at(size_t index) {
  if (index >= groups.size())
    fail<IndexError>("{}: there is no group {} among {}.", name, index, groups.size());
  return groups[index];
}

nn::Named<Variable> OptimizerState::variables() const {
  follow_types();
  nn::Named<Variable> named{{"step", updates}, {"skipped", skipped}};
  for (size_t g = 0; g < groups.size(); ++g) {
    named.emplace_back(fmt::format("param_groups.{}.lr", g), groups[g].rate);
    for (const size_t i : groups[g].members) {
      for (size_t s = 0; s < slots[i].size(); ++s) {
        named.emplace_back(fmt::format("state.{}.{}", i, groups[g].rule.slots[s]), slots[i][s]);
      }
    }
  }
  return named;
}

void OptimizerState::leave_out(const std::vector<size_t>& positions, const Tensor& updates_left_out) const {
  if (positions.empty()) return;
  std::vector<int64_t> chosen(parameters.size());
  for (const size_t i : positions) {
    chosen[i] = 1;
    lags[i].set(1);
  }
  skipped.assign(skipped + updates_left_out * from_host(chosen.data(), {int64, skipped.shape()}, {}));
}

namespace optim {

void Optimizer::update(const Gradients& gradients) const {
  state_->follow_types();
  const detail::Autocast as_written(std::nullopt);
  // On its own it is still one fused program.
  state_->programs.run({own_gradients(*state_, gradients), {}, [this](const Tensors& inputs) {
                          update_all(*state_, inputs);
                          return detail::ProgramCache::Result{};
                        }});
}

const std::vector<Variable>& Optimizer::parameters() const { return state_->parameters; }

size_t Optimizer::group_count() const { return state_->groups.size(); }

double Optimizer::lr(size_t group) const {
  return state_->rate_of(state_->group_at(group), float64).item<double>();
}

void Optimizer::set_lr(const LearningRate& rate) const {
  for (size_t group = 0; group < group_count(); ++group) set_lr(rate, group);
}

void Optimizer::set_lr(const LearningRate& rate, size_t group) const {
  OptimizerState::Group& chosen = state_->group_at(group);
  chosen.rate.assign(rate_tensor(state_->name, rate));
  if (!rate.schedule) return;
  chosen.schedule = rate.schedule;
  state_->rule_changes.set(state_->rule_changes.peek() + 1);
}

TensorDict Optimizer::state_dict() const { return state_->save({}); }

void Optimizer::load_state_dict(const TensorDict& state) const {
  state_->loading(state_->name + "::load_state_dict", state, {})();
}

}  // namespace optim
}  // namespace weft
