#include "train/loss_variables.hpp"

#include <algorithm>

#include "core/check.hpp"
#include "weft/creation.hpp"

namespace weft::detail {
namespace {

const std::string uses_name = "trainer.variable_uses";

std::string loss_variable_name(size_t slot) { return fmt::format("trainer.variable.{}", slot); }
std::string batch_part_name(size_t position) { return fmt::format("trainer.batch.{}", position); }

bool can_hold(const Variable& variable, const Tensor& value) {
  return variable.shape() == value.shape() && is_floating(variable.dtype()) == is_floating(value.dtype());
}

}  // namespace

std::optional<size_t> LossVariables::slot_of(const Variable& variable) const {
  const auto found = std::ranges::find_if(
      slots_, [&](const Slot& slot) { return slot.variable && slot.variable->is(variable); });
  return found == slots_.end() ? std::nullopt : std::optional<size_t>(found - slots_.begin());
}

void LossVariables::check_loaded(size_t slot) const {
  const auto& [variable, loaded] = slots_[slot];
  if (!variable || !loaded.defined() || can_hold(*variable, loaded)) return;
  fail<ValueError>(
      "Trainer: \"{}\", a Variable that the loss assigns outside the model, was saved as {}, but is now {}. "
      "Go "
      "on with the same loss. A Variable that is a member of the model is found by its name instead.",
      loss_variable_name(slot), to_string(type_of(loaded)), to_string(variable->state().type));
}

/// The same loss uses them in the same order. This also finds one that it no longer assigns, but reads.
void LossVariables::match_by_use(const std::vector<Variable>& used) {
  if (used.size() != uses_.size()) return;
  for (size_t i = 0; i < used.size(); ++i) {
    if (uses_[i] < 0 || slot_of(used[i])) continue;
    Slot& slot = slots_[uses_[i]];
    if (!slot.variable && can_hold(used[i], slot.loaded)) slot.variable = used[i];
  }
}

void LossVariables::note(const LossRecord& record, const Known& known) {
  std::vector<Variable> used;
  for (const Variable& variable : record.log.used) {
    if (!known.contains(&variable.state())) used.push_back(variable);
  }
  match_by_use(used);
  for (const auto& [variable, before] : record.log.assigned) {
    if (known.contains(&variable.state()) || slot_of(variable)) continue;
    const size_t free =
        std::ranges::find_if(slots_, [](const Slot& slot) { return !slot.variable; }) - slots_.begin();
    if (free == slots_.size()) slots_.emplace_back();
    slots_[free].variable = variable;
    check_loaded(free);
  }
  uses_.clear();
  for (const Variable& variable : used) {
    const std::optional<size_t> slot = slot_of(variable);
    uses_.push_back(slot ? static_cast<int64_t>(*slot) : -1);
  }
  batch_.clear();
  for (const Tensor& part : record.batch) batch_.push_back(type_of(part));
}

void LossVariables::deliver() {
  const EagerScope eager;
  for (auto& [variable, loaded] : slots_) {
    if (!variable || !loaded.defined()) continue;
    variable->assign(astype(std::exchange(loaded, {}), variable->dtype()).to(variable->device()));
  }
}

bool LossVariables::awaits_trace() const {
  return std::ranges::any_of(slots_, [](const Slot& slot) { return !slot.variable; });
}

nn::Named<Variable> LossVariables::variables() const {
  nn::Named<Variable> named;
  for (size_t i = 0; i < slots_.size(); ++i) {
    if (const std::optional<Variable>& variable = slots_[i].variable)
      named.emplace_back(loss_variable_name(i), *variable);
  }
  return named;
}

TensorDict LossVariables::save() const {
  if (slots_.empty()) return {};
  TensorDict state{{uses_name, from_host(uses_.data(), {int64, {std::ssize(uses_)}}, {})}};
  for (size_t i = 0; i < slots_.size(); ++i) {
    const auto& [variable, loaded] = slots_[i];
    state.emplace(loss_variable_name(i), variable ? variable->value() : loaded);
  }
  for (size_t i = 0; i < batch_.size(); ++i) {
    Type empty = batch_[i];
    empty.shape.insert(empty.shape.begin(), 0);
    state.emplace(batch_part_name(i), allocate_tensor(empty, {}));
  }
  return state;
}

std::optional<std::vector<TensorState>> LossVariables::load(std::string_view function, TensorDict& state) {
  std::erase_if(slots_, [](const Slot& slot) { return !slot.variable; });
  uses_.clear();
  const auto uses = state.extract(uses_name);
  if (!uses) return std::nullopt;
  for (size_t i = 0; const auto entry = state.extract(loss_variable_name(i)); ++i) {
    if (i == slots_.size()) slots_.emplace_back();
    slots_[i].loaded = entry.mapped();
    check_loaded(i);
  }
  uses_ = uses.mapped().to_vector<int64_t>();
  if (std::ranges::any_of(uses_, [&](int64_t slot) { return slot >= std::ssize(slots_); }))
    fail<ValueError>("{}: \"{}\" is damaged.", function, uses_name);
  batch_.clear();
  std::vector<TensorState> batch;
  while (const auto entry = state.extract(batch_part_name(batch.size()))) {
    Type type = type_of(entry.mapped());
    if (!type.shape.empty()) type.shape.erase(type.shape.begin());
    batch_.push_back(type);
    batch.push_back({type});
  }
  if (!awaits_trace()) return std::nullopt;
  return batch;
}

}  // namespace weft::detail
