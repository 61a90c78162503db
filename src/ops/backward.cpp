#include "ops/backward.hpp"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <utility>

#include "core/check.hpp"
#include "ir/composite.hpp"
#include "ir/differentiate.hpp"
#include "ir/merge_rule.hpp"
#include "ir/steepness.hpp"
#include "ops/closure.hpp"
#include "ops/host_values.hpp"
#include "ops/loop.hpp"
#include "ops/stated.hpp"
#include "tensor/apply.hpp"
#include "tensor/autocast.hpp"
#include "tensor/call.hpp"
#include "tensor/naming.hpp"
#include "tensor/narrowing.hpp"
#include "tensor/trace.hpp"
#include "weft/ops.hpp"

namespace weft::detail {
namespace {

thread_local bool is_transposing = false;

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
  auto derivative =
      std::make_shared<const ir::Derivative>(ir::differentiate(*with_stored_types(operation), wanted, reach));
  return known.emplace(operation->hash, Known{operation, wanted, reach, std::move(derivative)})
      ->second.derivative;
}

Cotangents through_call(const ir::Call& call, const Tape::Entry& entry, const Cotangents& cotangents,
                        const Wanted& wanted) {
  if (call.rules != nullptr && call.rules->vjp) return through_rule(entry, cotangents, wanted);
  const Placement placement = placement_of(entry.outputs[0]);
  Tensors inputs = call.rules == nullptr
                       ? entry.inputs
                       : delayed(entry.inputs, call.rules->delayed, values_of(cotangents), placement);
  return through_graph(*call.definition, std::move(inputs), cotangents, wanted, placement);
}

Cotangents through_nest(const Tape::Entry& entry, const Cotangent& cotangent, const Wanted& wanted) {
  const size_t count = entry.inputs.size();
  const Tensor& output = entry.outputs[0];
  using Output = ir::ReachQuery::Output;
  Tensors arguments = joined(entry.inputs, {output, cotangent.value});
  ir::ReachQuery reach{Output::unknown};
  if (cotangent.is_followed)
    reach = {cotangent.is_everywhere() ? Output::everywhere : Output::given, wanted.reach};
  reach.is_transposition = is_transposing;
  if (reach.output == Output::given) arguments.push_back(cotangent.reach);
  const auto derivative = derivative_of(entry.operation, wanted.gradients, reach);
  const Tensors found = replay(derivative->graph, arguments, placement_of(output));
  Cotangents gradients;
  for (size_t i = 0; i < count; ++i) {
    const bool is_followed = !reach.wanted.empty() && reach.wanted[i];
    gradients.push_back(is_followed ? Cotangent{found[i], found[count + i]} : by_its_zeros(found[i]));
  }
  return gradients;
}

Cotangents through(const Tape::Entry& entry, const Cotangents& cotangents, const Wanted& wanted) {
  if (entry.operation == nullptr) {
    const auto& [value, reach, is_followed] = cotangents[0];
    const Placement placement = placement_of(entry.inputs[0]);
    return {{moved(value, placement), reach.defined() ? moved(reach, placement) : reach, is_followed}};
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

// Such as the zeros to which a sum by index adds.
ir::Known known_if_made_from_nothing(const TensorState& traced) {
  for (const Frame& frame : Context::frames()) {
    if (frame.trace == nullptr || frame.trace->id() != traced.trace) continue;
    // A trace numbers its values as it makes them.
    const std::vector<ir::Node>& nodes = frame.trace->graph().nodes;
    const auto first_result = [](const ir::Node& node) {
      return node.outputs.empty() ? ir::no_value : node.outputs[0];
    };
    const auto found = std::ranges::lower_bound(nodes, traced.value, {}, first_result);
    if (found != nodes.end() && found->inputs.empty() && first_result(*found) == traced.value)
      return ir::steepness_of(found->operation, {}, stated_gradients).outputs[0];
  }
  return {};
}

// An eager operation takes its plain numbers as inputs.
ir::Known known_of_outside(const Tape& tape, const Tensor& tensor) {
  if (tape.takes_gradient(tensor)) return {.takes_gradient = true, .identity = ir::new_identity()};
  if (is_traced(tensor)) return known_if_made_from_nothing(tensor.state());
  const std::optional<double> number = plain_value(tensor);
  return number && std::isfinite(*number) ? ir::Known{*number, true} : ir::Known();
}

// Adds the tensors whose gradients go on to meet a slope that can be infinite.
TensorSet before_steep_slopes(const Tape& tape, TensorSet found) {
  const bool may_be_steep = std::ranges::any_of(tape.entries(), [](const Tape::Entry& entry) {
    return entry.operation != nullptr && ir::looks_steep(*entry.operation, stated_gradients);
  });
  if (!may_be_steep && found.empty()) return found;
  std::unordered_map<const TensorState*, ir::Known> known;
  for (const Tape::Entry& entry : tape.entries()) {
    std::vector<ir::Known> inputs;
    bool is_before = false;
    for (const Tensor& input : entry.inputs) {
      if (!known.contains(&input.state())) known[&input.state()] = known_of_outside(tape, input);
      inputs.push_back(known[&input.state()]);
      is_before = is_before || found.contains(&input.state());
    }
    const ir::Steepness own = entry.operation != nullptr
                                  ? ir::steepness_of(entry.operation, inputs, stated_gradients)
                                  : ir::Steepness{false, inputs};
    for (size_t i = 0; i < entry.outputs.size(); ++i) {
      known[&entry.outputs[i].state()] = own.outputs[i];
      if (own.is_steep || is_before) found.insert(&entry.outputs[i].state());
    }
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
    expect(real_type(flow.value.dtype()) == real_type(to.dtype()) &&
               type_of(flow.value).bytes() == type_of(to).bytes(),
           "a gradient has the type of what it is for");
    add_to(flows[&to.state()], flow, type_of(to), with_reach.contains(&to.state()));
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

Tensors transposed(const Tape& tape, const Tensors& gradients, const Cotangents& tangents,
                   const Tensors& watched) {
  struct Scope {
    bool outer;
    ~Scope() { is_transposing = outer; }
  } const scope{std::exchange(is_transposing, true)};
  return backward(tape, gradients, tangents, watched);
}

Tensors as_wide_as_met(const Tape& tape, Tensors derivatives, const Tensors& owners) {
  if (std::ranges::none_of(owners, [](const Tensor& owner) { return owner.state().weak; }))
    return derivatives;
  std::optional<DType> met;
  for (const Tape::Entry& entry : tape.entries()) {
    for (const Tensor& output : entry.outputs) {
      if (is_floating(output.dtype()) && !output.state().weak)
        met = promote(met.value_or(float32), real_type(output.dtype()));
    }
  }
  for (size_t i = 0; i < owners.size(); ++i) {
    if (owners[i].state().weak)
      derivatives[i] =
          met ? converted(derivatives[i], of_kind(owners[i].dtype(), *met)) : weakened(derivatives[i]);
  }
  return derivatives;
}

Tensors delayed(Tensors inputs, const std::vector<bool>& which, const Tensors& cotangents,
                Placement placement) {
  const auto cotangent =
      std::ranges::find_if(cotangents, [](const Tensor& flow) { return flow.defined() && flow.size() > 0; });
  if (!is_tracing() || cotangent == cotangents.end()) return inputs;
  // The link is a bool, so no gradient follows it.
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
    if (owner.state().weak || may_be_converted(flow) ||
        (is_complex(owner.dtype()) && flow.dtype() == real_type(owner.dtype())))
      flow = astype(flow, owner.dtype());
    flow = autocast_to(flow, owner.dtype());
    if (flow.dtype() != owner.dtype()) {
      fail<TypeError>("{}: {} {} is {}, but its {} is {}. Convert it with astype().", names.function,
                      names.owner, i, to_string(owner.dtype()), names.flow, to_string(flow.dtype()));
    }
  }
  return flows;
}

}  // namespace weft::detail
