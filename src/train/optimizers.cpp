#include "train/optimizers.hpp"

#include <algorithm>
#include <unordered_map>

#include "core/check.hpp"
#include "nn/state_dict.hpp"

namespace weft::detail {
namespace {

std::string prefix_of_optimizer(size_t position) {
  return position == 0 ? "optimizer." : fmt::format("optimizer{}.", position);
}

}  // namespace

Optimizers::Optimizers(std::vector<optim::Optimizer> all) : all_(std::move(all)) {
  if (all_.empty()) fail<ValueError>("Trainer: it needs at least one optimiser.");
  std::unordered_map<const VariableState*, size_t> owners;
  for (size_t k = 0; k < all_.size(); ++k) {
    firsts_.push_back(parameters_.size());
    for (const Variable& parameter : all_[k].parameters()) {
      if (const auto [owner, is_new] = owners.emplace(&parameter.state(), k); !is_new) {
        fail<ValueError>(
            "Trainer: optimisers {} ({}) and {} ({}) share a parameter of shape {}, which would be updated "
            "twice. Give each parameter to one of them, tied weights included.",
            owner->second, all_[owner->second].state().name, k, all_[k].state().name,
            shape_text(parameter.shape()));
      }
      parameters_.push_back(parameter);
    }
  }
}

std::pair<const OptimizerState&, size_t> Optimizers::owner_of(size_t parameter) const {
  const size_t k = std::ranges::upper_bound(firsts_, parameter) - firsts_.begin() - 1;
  return {all_[k].state(), parameter - firsts_[k]};
}

std::vector<Variable> Optimizers::variables() const {
  std::vector<Variable> variables;
  for (const optim::Optimizer& optimizer : all_) {
    for (const auto& [name, variable] : optimizer.state().variables()) variables.push_back(variable);
  }
  return variables;
}

void Optimizers::update(const Gradients& gradients) const {
  for (const optim::Optimizer& optimizer : all_) optimizer.update(gradients);
}

Tensors Optimizers::rates() const {
  Tensors rates;
  for (const optim::Optimizer& optimizer : all_) {
    for (const OptimizerState::Group& group : optimizer.state().groups)
      rates.push_back(optimizer.state().rate_of(group, float64));
  }
  return rates;
}

OptimizerState::Names Optimizers::names_for(size_t optimizer, const std::vector<std::string>& names) const {
  const auto first = names.begin() + static_cast<std::ptrdiff_t>(firsts_[optimizer]);
  return {prefix_of_optimizer(optimizer), {first, first + std::ssize(all_[optimizer].parameters())}};
}

TensorDict Optimizers::save(const std::vector<std::string>& names) const {
  TensorDict state;
  for (size_t k = 0; k < all_.size(); ++k) state.merge(all_[k].state().save(names_for(k, names)));
  return state;
}

std::function<void()> Optimizers::loading(std::string_view function, TensorDict& state,
                                          const std::vector<std::string>& names) const {
  size_t saved = 1;
  while (state.contains(prefix_of_optimizer(saved) + "step")) ++saved;
  if (saved != all_.size()) {
    fail<ValueError>(
        "{}: it was saved with {} optimisers, but this Trainer has {}. Give it the same ones, in the same "
        "order.",
        function, saved, all_.size());
  }
  std::vector<std::function<void()>> loads;
  loads.reserve(all_.size());
  for (size_t k = 0; k < all_.size(); ++k) {
    const OptimizerState::Names own = names_for(k, names);
    loads.push_back(all_[k].state().loading(function, extract_prefixed(state, own.prefix), own));
  }
  return [loads] {
    for (const auto& load : loads) load();
  };
}

bool Optimizers::is_slot(const std::string& entry) const {
  for (size_t k = 0; k < all_.size(); ++k) {
    if (entry.starts_with(prefix_of_optimizer(k) + "state.")) return true;
  }
  return false;
}

}  // namespace weft::detail
