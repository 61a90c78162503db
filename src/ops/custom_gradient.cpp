// The function becomes a named call whose inputs are its arguments, then whatever it closed over. The
// arguments take their gradients from `backward`, and the rest from the function itself.
#include <algorithm>
#include <utility>

#include "core/check.hpp"
#include "ops/backward.hpp"
#include "ops/closure.hpp"
#include "tensor/apply.hpp"
#include "tensor/autocast.hpp"
#include "tensor/call.hpp"
#include "tensor/escapes.hpp"
#include "weft/derivatives.hpp"

namespace weft::detail {
namespace {

constexpr std::string_view transform = "custom_gradient";

/// From all of the call's inputs, outputs and cotangents, to the gradients of its arguments.
using ArgumentRule = FlatBackward;

// `like` describes the function's results.
ArgumentRule checked_rule(FlatBackward backward, size_t arguments, const std::vector<TensorState>& like) {
  const size_t results = like.size();
  const std::optional<DType> half = Autocast::half();
  return [=, backward = std::move(backward)](const Tensors& inputs, const Tensors& outputs,
                                             const Tensors& cotangents) {
    if (!backward)
      fail<ValueError>("custom_gradient: a gradient is needed, but no backward function was given.");
    const Autocast as_in_the_function(half);
    const Tensors own = part(inputs, 0, arguments);
    Tensors values = part(outputs, 0, results), flows = part(cotangents, 0, results);
    for (size_t i = 0; i < results; ++i) {
      if (!flows[i].defined()) flows[i] = zeros_for(outputs[i]);
      if (!like[i].weak) continue;
      values[i] = weakened(values[i]);
      flows[i] = weakened(flows[i]);
    }
    const InsideBackward inside;
    return checked_flows({transform, "gradient", "input"}, backward(own, values, flows), own);
  };
}

Tensors apply_with_rule(ir::Graph graph, ArgumentRule rule, size_t arguments, const Tensors& inputs,
                        Placement placement, FlatForward forward = {}) {
  const auto definition = std::make_shared<const ir::Graph>(std::move(graph));
  ir::CallRules rules{.arguments = arguments, .jvp = std::move(forward)};
  rules.vjp = [rule = std::move(rule)](const Tensors& given, const Tensors& outputs,
                                       const Tensors& cotangents, const std::vector<bool>& /*wanted*/) {
    Tensors gradients = followed_through(cotangents, [&] { return rule(given, outputs, cotangents); });
    gradients.resize(given.size());
    return gradients;
  };
  return apply_call({ir::calls::Labelled{std::string(transform)}, definition,
                     std::make_shared<const ir::CallRules>(std::move(rules))},
                    inputs, placement);
}

// Nothing if the rule has to wait until it is needed: when it assigns a Variable, when it fails (which
// matters only if a gradient is taken), or when it is being used by a rule, perhaps by itself.
std::optional<Traced> trace_rule(const ArgumentRule& rule, const Tensors& arguments,
                                 const std::vector<TensorState>& results) {
  thread_local bool is_inside_rule = false;
  if (std::exchange(is_inside_rule, true)) return std::nullopt;
  const std::unique_ptr<bool, void (*)(bool*)> leave(&is_inside_rule, [](bool* flag) { *flag = false; });
  std::vector<TensorState> states = stand_ins_for(arguments);
  for (int copies = 0; copies < 2; ++copies) states.insert(states.end(), results.begin(), results.end());
  try {
    Traced traced = trace(transform, states, [&](const Tensors& all) {
      const size_t count = arguments.size();
      Tensors gradients =
          rule(all, part(all, count, results.size()), part(all, count + results.size(), results.size()));
      for (size_t i = 0; i < count; ++i) {
        if (!gradients[i].defined()) gradients[i] = zeros_for(all[i]);
      }
      return gradients;
    });
    if (traced.writes.empty()) return traced;
    return std::nullopt;
  } catch (const std::exception&) {
    return std::nullopt;
  }
}

// What `backward` closes over may belong to a trace that ends before the backward pass starts, so it is
// traced now, and those tensors become inputs too.
Tensors while_tracing(const FlatFunction& function, const FlatBackward& backward, const Tensors& arguments) {
  Traced traced = trace_closure(transform, stand_ins_for(arguments), function);
  const size_t count = arguments.size();
  const size_t results = traced.results.size();
  Tensors inputs = closed_inputs(traced, arguments);
  ArgumentRule rule = checked_rule(backward, count, traced.results);
  if (std::optional<Traced> early = trace_rule(rule, arguments, traced.results)) {
    const size_t first = inputs.size();
    inputs = closed_inputs(*early, std::move(inputs));
    for (size_t i = first; i < inputs.size(); ++i) traced.graph.add_input(type_of(inputs[i]));
    rule = [=, graph = std::move(early->graph)](const Tensors& given, const Tensors& outputs,
                                                const Tensors& cotangents) {
      Tensors all = joined(part(given, 0, count), part(outputs, 0, results));
      for (size_t i = 0; i < results; ++i)
        all.push_back(cotangents[i].defined() ? cotangents[i] : zeros_for(outputs[i]));
      return replay(graph, joined(std::move(all), part(given, first, given.size() - first)),
                    placement_of(outputs[0]));
    };
  }
  return deliver(
      traced, apply_with_rule(std::move(traced.graph), std::move(rule), count, inputs, placement_of(traced)));
}

// The function sees real values, so it may leave weft. Unless a gradient is also being taken by something
// that it closed over, the call only has to hand its results on.
Tensors at_once(const FlatFunction& function, const FlatBackward& backward, const Tensors& arguments,
                const FlatForward& forward = {}) {
  Tape tape;
  Tensors inputs;
  for (const Tensor& argument : arguments) {
    const TensorState& state = argument.state();
    inputs.push_back(tape.watch(make_tensor({state.type, state.placement, state.weak, state.buffer})));
  }
  Tensors outputs;
  tape.record([&] {
    const StatedByHand by_hand(tape);
    outputs = with_widths(function(inputs), inputs);
  });
  std::span<const Tape::Entry> entries;
  if (std::ranges::any_of(outputs, is_on_tape)) entries = tape.entries();
  ir::Graph graph = graph_from(entries, inputs, outputs);
  std::ranges::copy(arguments, inputs.begin());
  Tensors results =
      apply_with_rule(std::move(graph), checked_rule(backward, arguments.size(), stand_ins_for(outputs)),
                      arguments.size(), inputs, common_placement(transform, outputs), forward);
  for (size_t i = 0; i < results.size(); ++i) {
    if (outputs[i].state().weak) results[i] = weakened(results[i]);
  }
  return results;
}

}  // namespace

Tensors custom_gradient(const FlatFunction& function, const FlatBackward& backward, const Tensors& inputs) {
  if (!is_transforming()) return function(inputs);
  return is_tracing() ? while_tracing(function, backward, inputs) : at_once(function, backward, inputs);
}

// The rule is linear, so its own gradient, at any tangent, is the function's. While tracing, the forward
// derivative is in turn that gradient's transpose, and the compiler drops the steps between.
Tensors custom_jvp(const FlatFunction& function, const FlatForward& forward, const Tensors& inputs) {
  if (!is_transforming()) return function(inputs);
  const FlatForward checked = [forward](const Tensors& arguments, const Tensors& outputs,
                                        const Tensors& tangents) {
    Tensors flows =
        checked_flows({"custom_jvp", "tangent", "result"}, forward(arguments, outputs, tangents), outputs);
    for (size_t i = 0; i < flows.size(); ++i)
      flows[i] = flows[i].defined() ? flows[i] : zeros_for(outputs[i]);
    return flows;
  };
  const FlatBackward backward = [checked](const Tensors& arguments, const Tensors& outputs,
                                          const Tensors& cotangents) {
    Tape tape;
    Tensors zeros, flows;
    for (const Tensor& argument : arguments)
      zeros.push_back(is_floating(argument.dtype()) ? tape.watch(zeros_for(argument)) : zeros_for(argument));
    tape.record([&] {
      const InsideBackward inside;
      flows = checked(arguments, outputs, zeros);
    });
    return flow_back(tape, flows, as_given(cotangents), zeros);
  };
  return is_tracing() ? while_tracing(function, backward, inputs)
                      : at_once(function, backward, inputs, checked);
}

}  // namespace weft::detail
