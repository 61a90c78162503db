#include "train/weight_average.hpp"

#include "core/check.hpp"
#include "ops/host_values.hpp"
#include "optim/optimizer.hpp"
#include "weft/ops.hpp"

namespace weft::detail {

WeightAverage::WeightAverage(const std::vector<Variable>& parameters, std::optional<double> decay)
    : decay_(decay.value_or(0)), updates_(roaming_variable(host_scalar(int64_t{0}))) {
  if (!decay) return;
  if (!(decay_ >= 0 && decay_ < 1))
    fail<ValueError>("Trainer: ema_decay must be in [0, 1), but it is {}.", decay_);
  for (const Variable& parameter : parameters) pairs_.emplace_back(parameter, new_slot(parameter));
}

void WeightAverage::update(const Tensor& counts) const {
  if (pairs_.empty()) return;
  const Tensor is_first = updates_ == 0;
  for (const auto& [parameter, average] : pairs_) {
    follow_type(average, parameter);
    const Tensor now = astype(parameter, average.dtype()), before = average;
    // As a step towards the weight, since a rounded decay would bias a weighted sum. A mask's -inf stays.
    const Tensor next =
        where(logical_or(is_first, now == before), now, before + (now - before) * (1 - decay_));
    average.assign(counts.defined() ? where(counts, next, before) : next);
  }
  updates_.assign(counts.defined() ? where(counts, updates_ + 1, updates_) : updates_ + 1);
}

void WeightAverage::in_place_of_weights(const std::function<void()>& body) const {
  if (pairs_.empty() || updates_.value().item<int64_t>() == 0) return body();
  Assignments own;
  const auto restore = [&] {
    for (const auto& [parameter, value] : own) parameter.assign(value.to(parameter.device()));
  };
  try {
    for (const auto& [parameter, average] : pairs_) {
      own.emplace_back(parameter, parameter);
      parameter.assign(astype(average, parameter.dtype()).to(parameter.device()));
    }
    body();
  } catch (...) {
    restore();
    throw;
  }
  restore();
}

nn::Named<Variable> WeightAverage::variables(const std::vector<std::string>& names) const {
  if (pairs_.empty()) return {};
  nn::Named<Variable> named{{fmt::format("{}updates", prefix), updates_}};
  for (size_t i = 0; i < pairs_.size(); ++i) {
    follow_type(pairs_[i].second, pairs_[i].first);
    named.emplace_back(prefix + names[i], pairs_[i].second);
  }
  return named;
}

TensorDict WeightAverage::save(const std::vector<std::string>& names) const {
  return snapshot(variables(names));
}

Assignments WeightAverage::take(std::string_view function, TensorDict& state,
                                const std::vector<std::string>& names) const {
  const TensorDict saved = extract_prefixed(state, prefix);
  if (saved.empty()) return {{updates_, host_scalar(int64_t{0})}};
  if (pairs_.empty()) {
    fail<ValueError>(
        "{}: it holds an average of the weights, which would be lost. Give the Trainer an ema_decay.",
        function);
  }
  return assignments_from(function, variables(names), saved);
}

}  // namespace weft::detail
