#include "ops/backward.hpp"

#include <algorithm>
#include <ranges>

#include "core/check.hpp"
#include "ir/contraction.hpp"
#include "ir/differentiate.hpp"
#include "ir/merge_rule.hpp"
#include "ir/reach.hpp"
#include "ops/closure.hpp"
#include "ops/loop.hpp"
#include "tensor/apply.hpp"
#include "tensor/autocast.hpp"
#include "tensor/call.hpp"
#include "tensor/naming.hpp"
#include "tensor/narrowing.hpp"
#include "weft/ops.hpp"

namespace weft::detail {
namespace {

// Eager training meets the same operations at every step.
std::shared_ptr<const ir::Derivative> derivative_of(const ir::OperationPtr& operation,
                                                    const std::vector<bool>& wanted,
                                                    const ir::ReachQuery& reach) {
  struct Known {
    ir::OperationPtr operation;
    std::vector<bool> wanted;
    ir::ReachQuery reach;
    std::shared_ptr<const ir::Derivative> derivative;
  };
  constexpr size_t most_kept = 4096;
  thread_local std::unordered_multimap<uint64_t, Known> known;
  for (auto [found, end] = known.equal_range(operation->hash); found != end; ++found) {
    const Known& entry = found->second;
    if (entry.wanted == wanted && entry.reach == reach && ir::same_operation(*entry.operation, *operation))
      return entry.derivative;
  }
  if (known.size() >= most_kept) known.clear();
  auto derivative = std::make_shared<const ir::Derivative>(ir::differentiate(*operation, wanted, reach));
  return known.emplace(operation->hash, Known{operation, wanted, reach, std::move(derivative)})
      ->second.derivative;
}

// The same values, but not before the cotangent is there. The link is a bool, so no gradient follows it.
Tensors delayed(Tensors inputs, const std::vector<bool>& which, const Tensors& cotangents,
                Placement placement) {
  const auto cotangent =
      std::ranges::find_if(cotangents, [](const Tensor& flow) { return flow.defined() && flow.size() > 0; });
  if (!is_tracing() || cotangent == cotangents.end()) return inputs;
  TensorNest first("recompute");
  const Tensor link = first.run({}, first.at(*cotangent, ir::Exprs(cotangent->ndim(), first.integer(0))) > 0,
                                {bool_, {}}, placement);
  for (size_t i = 0; i < which.size(); ++i) {
    if (!which[i]) continue;
    TensorNest nest("recompute");
    const ir::Exprs domain = nest.loops(inputs[i].shape());
    const ir::Expr value = ir::apply(ir::Op::after, nest.at(inputs[i], domain), nest.at(link, {}));
    inputs[i] = nest.run(domain, value, type_of(inputs[i]), placement);
  }
  return inputs;
}

bool has_own_rule(const ir::Operation& operation) {
  const ir::Call* call = operation.call();
  return call != nullptr && call->rules != nullptr && call->rules->vjp;
}

Cotangents through_rule(const ir::CallRules& rules, const Tape::Entry& entry, Tensors cotangents,
                        const std::vector<bool>& wanted) {
  for (size_t i = 0; i < cotangents.size() && !rules.skips_zeros; ++i) {
    const Tensor& output = entry.outputs[i];
    if (!cotangents[i].defined() && is_floating(output.dtype())) cotangents[i] = zeros_for(output);
  }
  Tensors inputs;
  for (size_t i = 0; i < entry.inputs.size(); ++i)
    inputs.push_back(with_shape(entry.inputs[i], entry.operation->inputs[i].shape));
  Cotangents gradients;
  for (const Tensor& gradient : rules.vjp(inputs, entry.outputs, cotangents, wanted))
    gradients.push_back(by_its_zeros(gradient));
  return gradients;
}

Cotangents through_call(const ir::Call& call, const Tape::Entry& entry, const Cotangents& cotangents,
                        const Wanted& wanted) {
  if (has_own_rule(*entry.operation))
    return through_rule(*call.rules, entry, values_of(cotangents), wanted.gradients);
  const Placement placement = placement_of(entry.outputs[0]);
  Tensors inputs = call.rules == nullptr
                       ? entry.inputs
                       : delayed(entry.inputs, call.rules->delayed, values_of(cotangents), placement);
  return through_graph(*call.definition, std::move(inputs), cotangents, wanted, placement);
}

Cotangents through_nest(const Tape::Entry& entry, const Cotangent& cotangent, const Wanted& wanted) {
  const size_t count = entry.inputs.size();
  const Tensor& output = entry.outputs[0];
  const ir::Nest* nest = entry.operation->nest();
  ir::ReachQuery reach{cotangent.is_everywhere(), wanted.reach};
  for (size_t i = 0; i < reach.wanted.size(); ++i) {
    const bool is_summed = entry.inputs[i].size() < output.size();
    if (reach.wanted[i] &&
        ((is_summed && !cotangent.is_exact) || (nest != nullptr && ir::match_contraction(*nest))))
      reach.wanted[i] = false;
  }
  Tensors arguments = joined(entry.inputs, {output, cotangent.value});
  if (!reach.everywhere) arguments.push_back(cotangent.reach);
  const auto derivative = derivative_of(entry.operation, wanted.gradients, reach);
  const Tensors found = replay(derivative->graph, arguments, placement_of(output));
  Cotangents gradients(count);
  for (size_t i = 0; i < count; ++i) {
    if (derivative->everywhere[i]) {
      gradients[i] = {found[i]};
    } else if (!reach.wanted.empty() && reach.wanted[i]) {
      gradients[i] = {found[i], found[count + i], cotangent.is_exact};
    } else {
      gradients[i] = by_its_zeros(found[i]);
    }
  }
  return gradients;
}

Cotangents through(const Tape::Entry& entry, const Cotangents& cotangents, const Wanted& wanted) {
  if (entry.operation == nullptr) {
    const auto& [value, reach, is_exact] = cotangents[0];
    const Placement placement = placement_of(entry.inputs[0]);
    return {{moved(value, placement), reach.defined() ? moved(reach, placement) : reach, is_exact}};
  }
  if (const ir::Call* call = entry.operation->call()) return through_call(*call, entry, cotangents, wanted);
  if (entry.operation->loop() != nullptr) return through_loop(entry, cotangents, wanted);
  if (has_rule(*entry.operation)) {
    return through_graph(with_plain_reductions(entry.operation), entry.inputs, cotangents, wanted,
                         placement_of(entry.outputs[0]));
  }
  return through_nest(entry, cotangents[0], wanted);
}

using TensorSet = std::unordered_set<const TensorState*>;

// Adds the tensors whose gradients go on to meet a slope that can be infinite.
TensorSet before_steep_slopes(const Tape& tape, TensorSet found) {
  const auto is_found = [&](const Tensor& tensor) { return found.contains(&tensor.state()); };
  for (const Tape::Entry& entry : tape.entries()) {
    if (entry.operation != nullptr && has_own_rule(*entry.operation)) continue;
    const bool is_steep = entry.operation != nullptr && ir::may_be_steep(*entry.operation);
    if (!is_steep && (found.empty() || std::ranges::none_of(entry.inputs, is_found))) continue;
    for (const Tensor& output : entry.outputs) found.insert(&output.state());
  }
  return found;
}

// `with_reach` are those of `watched` whose reach the caller needs.
Cotangents walk_back(const Tape& tape, const Tensors& results, const Cotangents& cotangents,
                     const Tensors& watched, TensorSet with_reach) {
  const Autocast as_written(std::nullopt);
  with_reach = before_steep_slopes(tape, std::move(with_reach));
  std::unordered_map<const TensorState*, Cotangent> flows;
  const auto add_flow = [&](const Tensor& to, const Cotangent& flow) {
    if (!flow.defined() || !tape.takes_gradient(to)) return;
    expect(flow.value.dtype() == to.dtype() && flow.value.size() == to.size(),
           "a gradient has the type of what it is for");
    add_to(flows[&to.state()], flow, to.shape(), with_reach.contains(&to.state()));
  };
  for (size_t i = 0; i < results.size(); ++i) add_flow(results[i], cotangents[i]);

  for (const Tape::Entry& entry : std::views::reverse(tape.entries())) {
    Cotangents arrived;
    for (const Tensor& output : entry.outputs) {
      const auto flow = flows.extract(&output.state());
      arrived.push_back(flow.empty() ? Cotangent() : flow.mapped());
    }
    if (std::ranges::none_of(arrived, &Cotangent::defined)) continue;
    Wanted wanted;
    for (const Tensor& input : entry.inputs) {
      wanted.gradients.push_back(tape.takes_gradient(input));
      if (!with_reach.empty())
        wanted.reach.push_back(wanted.gradients.back() && with_reach.contains(&input.state()));
    }
    const CommonName name(
        name_if_wanted({"gradient of ", entry.origin ? std::string_view(*entry.origin) : "an operation"}),
        false);
    const Cotangents gradients = through(entry, arrived, wanted);
    for (size_t i = 0; i < entry.inputs.size(); ++i) add_flow(entry.inputs[i], gradients.at(i));
  }
  Cotangents gradients;
  for (const Tensor& tensor : watched) gradients.push_back(flows[&tensor.state()]);
  return gradients;
}

}  // namespace

Tensors flow_back(const Tape& tape, const Tensors& results, const Cotangents& cotangents,
                  const Tensors& watched) {
  return values_of(walk_back(tape, results, cotangents, watched, {}));
}

Tensor no_gradient_for(const Tensor& tensor) {
  Tensor zeros = zeros_for(tensor);
  zeros.state().unreached = true;
  return zeros;
}

Tensors backward(const Tape& tape, const Tensors& results, const Cotangents& cotangents,
                 const Tensors& watched) {
  Tensors gradients = flow_back(tape, results, cotangents, watched);
  for (size_t i = 0; i < gradients.size(); ++i) {
    if (!gradients[i].defined()) gradients[i] = no_gradient_for(watched[i]);
  }
  return gradients;
}

Tensors as_wide_as_met(const Tape& tape, Tensors derivatives, const Tensors& owners) {
  if (std::ranges::none_of(owners, [](const Tensor& owner) { return owner.state().weak; }))
    return derivatives;
  std::optional<DType> met;
  for (const Tape::Entry& entry : tape.entries()) {
    for (const Tensor& output : entry.outputs) {
      if (is_floating(output.dtype()) && !output.state().weak)
        met = promote(met.value_or(float32), output.dtype());
    }
  }
  for (size_t i = 0; i < owners.size(); ++i) {
    if (owners[i].state().weak)
      derivatives[i] = met ? converted(derivatives[i], *met) : weakened(derivatives[i]);
  }
  return derivatives;
}

Cotangents through_graph(const ir::Graph& graph, Tensors inputs, const Cotangents& cotangents,
                         const Wanted& wanted, Placement placement) {
  Tape tape;
  TensorSet with_reach;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (wanted.gradients[i]) inputs[i] = tape.watch(inputs[i]);
    if (!wanted.reach.empty() && wanted.reach[i]) with_reach.insert(&inputs[i].state());
  }
  Tensors outputs;
  tape.record([&] { outputs = replay(graph, inputs, placement); });
  return walk_back(tape, outputs, cotangents, inputs, std::move(with_reach));
}

Tensors through_graph(const ir::Graph& graph, Tensors inputs, const Tensors& cotangents,
                      const std::vector<bool>& wanted, Placement placement) {
  Cotangents flows;
  for (const Tensor& cotangent : cotangents) flows.push_back(by_its_zeros(cotangent));
  return values_of(through_graph(graph, std::move(inputs), flows, Wanted{wanted}, placement));
}

Tensors checked_flows(const FlowNames& names, Tensors flows, const Tensors& owners) {
  if (flows.size() != owners.size()) {
    fail<ValueError>("{}: there must be one {} for each {}, but there are {} for {}.", names.function,
                     names.flow, names.owner, flows.size(), owners.size());
  }
  for (size_t i = 0; i < flows.size(); ++i) {
    Tensor& flow = flows[i];
    const Tensor& owner = owners[i];
    if (!is_floating(owner.dtype())) flow = {};
    if (!flow.defined()) continue;
    if (flow.shape() != owner.shape()) {
      fail<ShapeError>("{}: {} {} has shape {}, but its {} has shape {}.", names.function, names.owner, i,
                       shape_text(owner.shape()), names.flow, shape_text(flow.shape()));
    }
    if (owner.state().weak || may_be_converted(flow)) flow = astype(flow, owner.dtype());
    flow = autocast_to(flow, owner.dtype());
    if (flow.dtype() != owner.dtype()) {
      fail<TypeError>("{}: {} {} is {}, but its {} is {}. Convert it with astype().", names.function,
                      names.owner, i, to_string(owner.dtype()), names.flow, to_string(flow.dtype()));
    }
  }
  return flows;
}

}  // namespace weft::detail
