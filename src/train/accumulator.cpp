#include "train/accumulator.hpp"

#include "core/check.hpp"
#include "nn/state_dict.hpp"
#include "ops/host_values.hpp"
#include "weft/ops.hpp"

namespace weft::detail {
namespace {

Variable zero_variable(const Type& type) { return roaming_variable(host_zeros(type)); }

/// Gives the value, and leaves zeros.
Tensor emptied(const Variable& sum) {
  Tensor value = sum;
  sum.assign(zeros_like(value));
  return value;
}

}  // namespace

Accumulator::Accumulator(std::vector<Variable> parameters)
    : parameters_(std::move(parameters)),
      rows_(zero_variable({float64, {}})),
      reached_(zero_variable({int64, {std::ssize(parameters_)}})),
      is_ever_missed_(parameters_.size()) {}

Accumulator::Sums& Accumulator::sums_of(const std::string& key) {
  if (const auto found = terms_.find(key); found != terms_.end()) return found->second;
  revise();
  return terms_.emplace(key, Sums{zero_variable({float64, {}}), zero_variable({float64, {}})}).first->second;
}

const Variable& Accumulator::sum_of(Sums& sums, size_t parameter) {
  if (const auto found = sums.gradients.find(parameter); found != sums.gradients.end()) return found->second;
  revise();
  const Variable& owner = parameters_[parameter];
  return sums.gradients.emplace(parameter, zero_variable({compute_type(owner.dtype()), owner.shape()}))
      .first->second;
}

void Accumulator::note_reach(const std::vector<int64_t>& reached) {
  for (size_t i = 0; i < reached.size(); ++i) {
    if (reached[i] != 0 || is_ever_missed_[i]) continue;
    is_ever_missed_[i] = true;
    revise();
  }
}

void Accumulator::add(const Terms& loss, int64_t rows) {
  std::vector<int64_t> reached(parameters_.size());
  for (const auto& [key, term] : loss) {
    Sums& sums = sums_of(key);
    if (term.count.defined()) {
      sums.count.assign(sums.count + term.count);
      sums.rows.assign(sums.rows + rows);
    }
    for (size_t i = 0; i < parameters_.size(); ++i) {
      if (!term.gradients[i].defined()) continue;
      reached[i] = 1;
      const Variable& sum = sum_of(sums, i);
      const Tensor gradient = astype(term.gradients[i], sum.dtype());
      sum.assign(sum + (term.count.defined() ? times_count(gradient, term.count)
                        : key == rows_term   ? gradient * rows
                                             : gradient));
    }
  }
  note_reach(reached);
  rows_.assign(rows_ + rows);
  reached_.assign(reached_ + from_host(reached.data(), {int64, reached_.shape()}, {}));
}

Accumulator::Update Accumulator::take() const {
  revision_.get();
  Update update{Tensors(parameters_.size())};
  const Tensor rows = emptied(rows_), reached = emptied(reached_);
  for (const auto& [key, sums] : terms_) {
    Tensor divisor = rows;
    // If the loss changed on the way, a term counts for the rows that had it.
    if (key != rows_term && key != sum_term)
      divisor = over_count(emptied(sums.count) * rows, emptied(sums.rows));
    for (const auto& [i, sum] : sums.gradients) {
      const Tensor part = key == sum_term ? emptied(sum) : over_count(emptied(sum), divisor);
      update.gradients[i] = update.gradients[i].defined() ? update.gradients[i] + part : part;
    }
  }
  for (size_t i = 0; i < parameters_.size(); ++i) {
    if (update.gradients[i].defined() && is_ever_missed_[i])
      update.conditions.emplace_back(i, reached(static_cast<int64_t>(i)) > 0);
  }
  return update;
}

TensorDict Accumulator::save(const std::vector<std::string>& names) const {
  if (terms_.empty() || rows_.value().item<double>() == 0) return {};
  const std::vector<int64_t> reached = reached_.value().to_vector<int64_t>();
  TensorDict state{{fmt::format("{}all.rows", prefix), rows_.value()}};
  for (const auto& [key, sums] : terms_) {
    if (sums.rows.value().item<double>() > 0) {
      state.emplace(fmt::format("{}{}.count", prefix, key), sums.count.value());
      state.emplace(fmt::format("{}{}.rows", prefix, key), sums.rows.value());
    }
    for (const auto& [i, sum] : sums.gradients) {
      if (reached[i] > 0) state.emplace(fmt::format("{}{}.{}", prefix, key, names[i]), sum.value());
    }
  }
  return state;
}

std::function<void()> Accumulator::loading(std::string_view function, const TensorDict& state,
                                           const std::vector<std::string>& names) {
  std::map<std::string, size_t> positions;
  for (size_t i = 0; i < names.size(); ++i) positions.emplace(names[i], i);
  // Sums of zeros change nothing, so those that are made here may stay after an error.
  nn::Named<Variable> named;
  std::vector<int64_t> reached(parameters_.size());
  for (const auto& [name, value] : state) {
    const size_t start = std::string_view(prefix).size(), dot = name.find('.', start);
    if (dot == std::string::npos) continue;
    const std::string key = name.substr(start, dot - start), entry = name.substr(dot + 1);
    if (key == "all") {
      named.emplace_back(name, rows_);
    } else if (entry == "count" || entry == "rows") {
      named.emplace_back(name, entry == "count" ? sums_of(key).count : sums_of(key).rows);
    } else if (const auto found = positions.find(entry); found != positions.end()) {
      named.emplace_back(name, sum_of(sums_of(key), found->second));
      reached[found->second] = 1;
    }
  }
  const Assignments assignments = assignments_from(function, named, state);
  return [this, assignments, reached] {
    const auto clear = [](const Variable& sum) { sum.assign(host_zeros({sum.dtype(), sum.shape()})); };
    clear(rows_);
    for (const auto& [key, sums] : terms_) {
      clear(sums.count);
      clear(sums.rows);
      for (const auto& [i, sum] : sums.gradients) clear(sum);
    }
    for (const auto& [variable, value] : assignments) variable.assign(value);
    reached_.assign(from_host(reached.data(), {int64, reached_.shape()}, {}));
  };
}

}  // namespace weft::detail
