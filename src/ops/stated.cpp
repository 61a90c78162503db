#include "ops/stated.hpp"

#include <algorithm>
#include <limits>

#include "ops/closure.hpp"
#include "tensor/apply.hpp"
#include "tensor/call.hpp"
#include "weft/ops.hpp"

namespace weft::detail {
namespace {

// Gives those gradients the reach that `find` returns for them. It runs as one call, so that in eager use too
// only what the reach needs is computed.
void set_reach(Cotangents& gradients, const std::vector<bool>& which, const std::function<Cotangents()>& find,
               Placement placement) {
  std::vector<size_t> receivers;
  Traced traced = trace("reach", {}, [&](const Tensors& /*none*/) {
    const Cotangents found = find();
    Tensors reaches;
    for (size_t i = 0; i < which.size(); ++i) {
      if (!which[i] || !found[i].has_reach()) continue;
      gradients[i].is_followed = true;
      if (found[i].is_everywhere()) continue;
      receivers.push_back(i);
      reaches.push_back(found[i].reach);
    }
    return reaches;
  });
  const Tensors reaches =
      apply_call({ir::calls::Labelled{"reach"}, std::make_shared<const ir::Graph>(std::move(traced.graph))},
                 closed_inputs(traced, {}), placement);
  for (size_t k = 0; k < receivers.size(); ++k) gradients[receivers[k]].reach = reaches[k];
}

// A rule that took the cotangents out of weft may have mixed all their elements.
Cotangent reach_of_hidden(const Tensor& gradient, const Cotangents& cotangents) {
  if (std::ranges::any_of(cotangents, &Cotangent::is_everywhere)) return {gradient};
  Tensor reach = zeros_for(gradient);
  for (const Cotangent& flow : cotangents) {
    if (flow.defined()) reach = where(any(reach_tensor(flow, flow.value) != 0), 1, reach);
  }
  return {gradient, reach};
}

// Repeats the rule's operations with NaN wherever a cotangent is reached. A product passes that on even with
// a factor of zero, and a mask does not.
Cotangents reach_by_probing(const Tape::Log& log, const Cotangents& cotangents, const Cotangents& gradients) {
  std::unordered_map<const TensorState*, Tensor> probes;
  for (const Cotangent& flow : cotangents) {
    if (!flow.defined()) continue;
    const auto [place, is_new] = probes.try_emplace(&flow.value.state());
    place->second = where(reach_tensor(flow, flow.value) != 0, std::numeric_limits<double>::quiet_NaN(),
                          is_new ? zeros_for(flow.value) : place->second);
  }
  std::unordered_set<const TensorState*> constants;
  for (const Tape::Entry& entry : log.entries) {
    if (entry.inputs.empty()) constants.insert(&entry.outputs[0].state());
    Tensors values = entry.inputs;
    bool is_probed = false;
    for (Tensor& value : values) {
      const auto probe = probes.find(&value.state());
      if (probe == probes.end()) continue;
      value = probe->second;
      is_probed = true;
    }
    if (!is_probed) continue;
    const Placement placement = placement_of(entry.outputs[0]);
    values = entry.operation != nullptr ? detail::apply(entry.operation, values, placement)
                                        : Tensors{moved(values[0], placement)};
    for (size_t i = 0; i < values.size(); ++i) probes[&entry.outputs[i].state()] = values[i];
  }
  Cotangents found = gradients;
  for (Cotangent& flow : found) {
    if (!flow.defined()) continue;
    const Tensor gradient = flow.value;
    if (const auto probe = probes.find(&gradient.state()); probe != probes.end()) {
      flow = {gradient, astype(probe->second != 0, gradient.dtype())};
    } else if (!is_traced(gradient) && !constants.contains(&gradient.state())) {
      flow = reach_of_hidden(gradient, cotangents);
    }
  }
  return found;
}

}  // namespace

size_t stated_gradients(const ir::Call& call) {
  if (call.rules == nullptr || !call.rules->vjp) return 0;
  return call.rules->arguments.value_or(call.definition->inputs.size());
}

Cotangents through_rule(const Tape::Entry& entry, const Cotangents& cotangents, const Wanted& wanted) {
  const ir::Call& call = *entry.operation->call();
  const ir::CallRules& rules = *call.rules;
  const Placement placement = placement_of(entry.outputs[0]);
  const auto stated = static_cast<ptrdiff_t>(stated_gradients(call));
  Tensors inputs, values = values_of(cotangents);
  for (size_t i = 0; i < entry.inputs.size(); ++i)
    inputs.push_back(with_shape(entry.inputs[i], entry.operation->inputs[i].shape));
  for (size_t i = 0; i < values.size() && !rules.skips_zeros; ++i) {
    if (!values[i].defined() && is_floating(entry.outputs[i].dtype()))
      values[i] = zeros_for(entry.outputs[i]);
  }

  std::vector<bool> followed(inputs.size());
  if (!rules.stands_alone && !wanted.reach.empty() && std::ranges::any_of(cotangents, &Cotangent::has_reach))
    std::copy_n(wanted.reach.begin(), stated, followed.begin());
  Cotangents gradients;
  const auto run_rule = [&] {
    for (const Tensor& gradient : rules.vjp(inputs, entry.outputs, values, wanted.gradients))
      gradients.push_back(by_its_zeros(gradient));
  };
  if (std::ranges::count(followed, true) == 0) {
    run_rule();
  } else if (rules.arguments) {
    Tape::Log log;
    Tape(log).record(run_rule);
    set_reach(gradients, followed, [&] { return reach_by_probing(log, cotangents, gradients); }, placement);
  } else {
    run_rule();
    const auto by_definition = [&] {
      return through_graph(*call.definition, inputs, cotangents, {followed, followed}, placement);
    };
    set_reach(gradients, followed, by_definition, placement);
  }

  if (std::find(wanted.gradients.begin() + stated, wanted.gradients.end(), true) == wanted.gradients.end())
    return gradients;
  Wanted others = wanted;
  std::fill_n(others.gradients.begin(), stated, false);
  if (!others.reach.empty()) std::fill_n(others.reach.begin(), stated, false);
  const Cotangents derived = through_graph(*call.definition, inputs, cotangents, others, placement);
  std::copy(derived.begin() + stated, derived.end(), gradients.begin() + stated);
  return gradients;
}

}  // namespace weft::detail
