#include "train/running_functions.hpp"

#include <algorithm>

#include "core/check.hpp"
#include "ops/host_values.hpp"
#include "tensor/apply.hpp"
#include "train/splitter.hpp"
#include "weft/ops.hpp"

namespace weft::detail {
namespace {

/// Max or min, if that is all that the value's operation does.
std::optional<ir::Op> extreme_in(const Facts& facts) {
  const ir::Nest* nest = nest_of(facts.producer);
  if (nest == nullptr || facts.stage != Facts::Stage::reduced) return std::nullopt;
  const ir::ExprId root = without_casts(*nest, nest->results[0]);
  if (nest->code[root].op != ir::Op::reduce) return std::nullopt;
  const ir::Op combine = nest->reduction_at(root).combine;
  return combine == ir::Op::max || combine == ir::Op::min ? std::optional(combine) : std::nullopt;
}

}  // namespace

/// Of one function.
class RunningFunctions::Tracing {
 public:
  Tracing(RunningFunctions& owner, Splitter& splitter, std::string name, bool is_alone)
      : owner_(owner),
        splitter_(splitter),
        graph_(splitter.graph()),
        name_(std::move(name)),
        is_alone_(is_alone) {}

  /// Puts the terms of the totals that the value is a function of into `measured`. False if there is no such
  /// way.
  bool find_arguments(const Tensor& value, Measured& measured) {
    const Facts& facts = graph_[value];
    if (!facts.depends || keys_.contains(&value.state())) return true;
    if (!facts.is_total || facts.is_in_loop) return false;
    // The zero keeps it apart from any metric's name.
    const std::string key = fmt::format("{}{}{}", name_, '\0', keys_.size());
    keys_[&value.state()] = key;
    Split split = splitter_.split(value, Use::values);
    owner_.refusals_.add_for_labels(name_, split.ignores_labels);
    if (split.obstacle.empty()) {
      measured[key] = std::move(split.terms);
      return true;
    }
    if (!split.has_arguments) return false;
    if (extreme_in(facts)) return is_alone_;
    return splitter_.ignores_row_count(value) && facts.stage != Facts::Stage::reduced &&
           std::ranges::all_of(facts.producer->inputs,
                               [&](const Tensor& x) { return find_arguments(x, measured); });
  }

  /// The value for all rows so far. It takes its arguments out of `measured`.
  Tensor running(const Tensor& value, Measured& measured, int64_t rows) {
    const Facts& facts = graph_[value];
    if (!facts.depends) return graph_.real(value);
    if (const auto known = values_.find(&value.state()); known != values_.end()) return known->second;
    const std::string& key = keys_.at(&value.state());
    Tensor result;
    if (const auto argument = measured.extract(key)) {
      for (const auto& [kind, term] : argument.mapped()) {
        const Tensor part = running_term(key + kind, kind, term, rows);
        result = result.defined() ? result + part : part;
      }
      result = astype(is_floating(value.dtype()) ? result : round(result), value.dtype());
    } else if (const std::optional<ir::Op> extreme = extreme_in(facts)) {
      result = running_extreme(key, *extreme, graph_.real(value));
    } else {
      Tensors inputs;
      for (const Tensor& input : facts.producer->inputs) inputs.push_back(running(input, measured, rows));
      const Tensors& outputs = facts.producer->outputs;
      if (facts.producer->operation != nullptr)
        inputs = detail::apply(facts.producer->operation, inputs, placement_of(value));
      const auto is_it = [&](const Tensor& output) { return &output.state() == &value.state(); };
      result = inputs[std::ranges::find_if(outputs, is_it) - outputs.begin()];
    }
    return values_[&value.state()] = with_shape(result, value.shape());
  }

  void forget_arguments(Measured& measured) const {
    for (const auto& [state, key] : keys_) measured.erase(key);
  }

 private:
  Tensor added(const std::string& key, const Tensor& more) {
    const Variable& total = owner_.state(key, type_of(more));
    total.assign(total + more);
    return total;
  }

  /// Counts a batch for this total, and gives whether it is the first. Every batch must have the total.
  Tensor count_batch(const std::string& key, const Tensor& value) {
    const Tensor seen = added(key + to_string(type_of(value)) + "batches", host_scalar(int64_t{1}));
    owner_.refusals_.add(name_, "a function of totals that differ in kind or shape from batch to batch",
                         seen != owner_.state("batches", {int64, {}}));
    return seen == 1;
  }

  Tensor running_term(const std::string& key, const std::string& kind, const Term& term, int64_t rows) {
    const Tensor value = astype(term.value, float64);
    count_batch(key, value);
    if (kind == sum_term) return added(key, value);
    const Tensor count = term.count.defined() ? term.count : host_scalar(static_cast<double>(rows));
    return over_count(added(key, times_count(value, count)), added(key + "count", count));
  }

  Tensor running_extreme(const std::string& key, ir::Op extreme, const Tensor& value) {
    const Variable& best = owner_.state(key, type_of(value));
    best.assign(where(count_batch(key, value), value,
                      extreme == ir::Op::max ? maximum(best, value) : minimum(best, value)));
    return best;
  }

  RunningFunctions& owner_;
  Splitter& splitter_;
  LossGraph& graph_;
  std::string name_;
  bool is_alone_;
  std::unordered_map<const TensorState*, std::string> keys_;
  std::unordered_map<const TensorState*, Tensor> values_;
};

const Variable& RunningFunctions::state(const std::string& key, const Type& type) {
  const std::string full = key + to_string(type);
  if (const auto found = state_.find(full); found != state_.end()) return found->second;
  const EagerScope eager;
  return state_.emplace(full, roaming_variable(host_zeros(type))).first->second;
}

Measured RunningFunctions::add(const LossRecord& record, const BatchInfo& info, int processes,
                               const Measure& measure,
                               const std::function<void(Measured&)>& sum_over_processes) {
  Splitter splitter(record, info, processes, measure);
  Measured measured;
  std::map<std::string, Tracing> functions;
  for (const auto& [name, value] : record.values) {
    Split split = splitter.split(value, Use::values);
    refusals_.add_for_labels(name, split.ignores_labels);
    measured[name] = split.obstacle.empty() ? std::move(split.terms) : Terms{{rows_term, {value}}};
    if (split.obstacle.empty()) continue;
    Tracing function(*this, splitter, name, processes == 1);
    if (function.find_arguments(value, measured)) {
      functions.emplace(name, std::move(function));
    } else {
      function.forget_arguments(measured);
      refusals_.add(name, split.obstacle, host_scalar(true));
    }
  }
  sum_over_processes(measured);
  if (functions.empty()) return measured;

  const Variable& batches = state("batches", {int64, {}});
  batches.assign(batches + 1);
  for (auto& [name, function] : functions) {
    const Tensor value = function.running(record.values.at(name), measured, info.rows);
    names_.insert(name);
    state(name + " value", {float64, {}}).assign(astype(value, float64));
    state(name + " is set", {bool_, {}}).assign(host_scalar(true));
  }
  return measured;
}

void RunningFunctions::clear() {
  for (const auto& [key, variable] : state_) variable.assign(host_zeros(variable.state().type));
  refusals_.clear();
}

void RunningFunctions::finish(Means& means, bool is_combined) {
  if (is_combined) refusals_.raise();
  for (const std::string& name : names_) {
    if (state(name + " is set", {bool_, {}}).value().item<bool>())
      means[name] = state(name + " value", {float64, {}}).value().item<double>();
  }
}

}  // namespace weft::detail
