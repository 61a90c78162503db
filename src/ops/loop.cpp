#include "ops/loop.hpp"

#include <algorithm>

#include "core/check.hpp"
#include "ops/backward.hpp"
#include "ops/closure.hpp"
#include "tensor/apply.hpp"
#include "weft/loops.hpp"
#include "weft/ops.hpp"

namespace weft::detail {
namespace {

// The carries that each step started with. `scan` stacks them if it knows that a gradient is being taken.
Tensors history(const Tape::Entry& entry) {
  ir::Loop loop = *entry.operation->loop();
  const ir::ValueIds carries(loop.body->inputs.begin(), loop.body->inputs.begin() + loop.carries);
  const ir::ValueIds& outputs = loop.body->outputs;
  Tensors stacked;
  for (const ir::ValueId carry : carries) {
    const auto found = std::find(outputs.begin() + loop.carries, outputs.end(), carry);
    if (found != outputs.end()) stacked.push_back(entry.outputs[found - outputs.begin()]);
  }
  if (stacked.size() == carries.size()) return stacked;
  ir::Graph body = *loop.body;
  body.outputs.resize(carries.size());
  body.outputs.insert(body.outputs.end(), carries.begin(), carries.end());
  loop.body = std::make_shared<const ir::Graph>(std::move(body));
  return part(apply_loop(loop, entry.inputs, placement_of(entry.outputs[0])), carries.size(), carries.size());
}

// One step back. The carries in `everywhere` are taken for wholly reached. That must hold at every step, so
// those that a step masks are struck off, and the step is taken again.
Cotangents through_step(const ir::Loop& loop, const Tensors& arguments, const Cotangents& flows,
                        const Wanted& wanted, std::vector<bool> everywhere, Placement placement) {
  while (true) {
    Cotangents cotangents = flows;
    for (int i = 0; i < loop.carries; ++i) {
      if (everywhere[i]) cotangents[i].reach = {};
    }
    Cotangents gradients = through_graph(*loop.body, arguments, cotangents, wanted, placement);
    bool holds = true;
    for (int i = 0; i < loop.carries; ++i) {
      if (!everywhere[i] || gradients[i].is_everywhere()) continue;
      everywhere[i] = holds = false;
    }
    if (holds) return gradients;
  }
}

}  // namespace

Tensors apply_loop(ir::Loop loop, const Tensors& inputs, Placement placement) {
  const ir::Graph& body = *loop.body;
  if (body.outputs.empty()) return {};
  std::vector<Type> input_types = body.types_of(body.inputs);
  std::vector<Type> output_types = body.types_of(body.outputs);
  const auto stack = [&](Type& type) { type.shape.insert(type.shape.begin(), loop.length); };
  std::for_each_n(input_types.begin() + loop.carries, loop.sliced_inputs, stack);
  std::for_each(output_types.begin() + loop.carries, output_types.end(), stack);
  return detail::apply(ir::make_operation(std::move(loop), std::move(input_types), std::move(output_types)),
                       inputs, placement);
}

Cotangents through_loop(const Tape::Entry& entry, const Cotangents& arrived, const Wanted& wanted) {
  const Tensors cotangents = values_of(arrived);
  const ir::Loop& loop = *entry.operation->loop();
  if (loop.length == ir::Loop::unlimited) {
    fail<ValueError>(
        "while_loop: a gradient needs max_steps, since it keeps the carry of each step. Give a number "
        "that the loop will not reach; only the steps that it takes cost time.");
  }
  const size_t carries = loop.carries;
  const size_t varying = carries + loop.sliced_inputs;
  const Placement placement = placement_of(entry.outputs[0]);
  Tensors inputs;
  for (size_t i = 0; i < entry.inputs.size(); ++i)
    inputs.push_back(with_shape(entry.inputs[i], entry.operation->inputs[i].shape));

  // The carries' cotangents and the invariants' totals are carried; the slices' gradients are stacked.
  Scanned start{.slices = joined(history(entry), part(inputs, carries, varying - carries))};
  std::vector<bool> flows_to = wanted.gradients;
  std::vector<size_t> carried;
  std::vector<size_t> stacked;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (i < carries) flows_to[i] = is_floating(inputs[i].dtype());
    if (!flows_to[i]) continue;
    if (i >= carries && i < varying) {
      stacked.push_back(i);
      continue;
    }
    carried.push_back(i);
    const DType dtype = i < carries ? inputs[i].dtype() : compute_type(inputs[i].dtype());
    const bool is_given = i < carries && cotangents[i].defined();
    start.carry.push_back(is_given ? cotangents[i] : filled({dtype, inputs[i].shape()}, 0, placement));
  }
  for (size_t i = carries; i < arrived.size(); ++i) {
    if (arrived[i].defined()) start.slices.push_back(arrived[i].value);
    if (arrived[i].reach.defined()) start.slices.push_back(arrived[i].reach);
  }

  // The reach travels in the same way, after the values.
  const bool follows = std::ranges::any_of(arrived, &Cotangent::has_reach);
  const auto needs_reach = [&](size_t i) {
    return follows && flows_to[i] && (i < carries || (!wanted.reach.empty() && wanted.reach[i]));
  };
  Wanted of_step{flows_to};
  for (size_t i = 0; i < inputs.size() && follows; ++i) of_step.reach.push_back(needs_reach(i));
  for (const size_t i : carried) {
    if (needs_reach(i))
      start.carry.push_back(reach_tensor(i < carries ? arrived[i] : Cotangent(), inputs[i]));
  }
  std::vector<bool> everywhere(carries);
  for (size_t i = 0; i < carries; ++i) everywhere[i] = arrived[i].is_everywhere();

  std::vector<bool> wholly_reached;  // for each input
  const auto step_back = [&](const Scanned& step) {
    Cotangents flows(arrived.size());
    for (size_t k = 0; k < carried.size() && carried[k] < carries; ++k)
      flows[carried[k]] = {step.carry[k], follows ? step.carry[carried.size() + k] : Tensor(), follows};
    for (size_t i = carries, next = varying; i < flows.size(); ++i) {
      flows[i] = arrived[i];
      if (flows[i].defined()) flows[i].value = step.slices[next++];
      if (flows[i].reach.defined()) flows[i].reach = step.slices[next++];
    }
    const Tensors arguments =
        joined(part(step.slices, 0, varying), part(inputs, varying, inputs.size() - varying));
    const Cotangents found = through_step(loop, arguments, flows, of_step, everywhere, placement);
    wholly_reached.clear();
    for (const Cotangent& flow : found) wholly_reached.push_back(flow.is_everywhere());
    const auto gradient = [&](size_t i) {
      return found[i].defined() ? found[i].value : zeros_for(arguments[i]);
    };
    Scanned next;
    for (size_t k = 0; k < carried.size(); ++k) {
      const Tensor own = moved(gradient(carried[k]), placement);
      next.carry.push_back(carried[k] < carries ? own : moved(step.carry[k], placement) + own);
    }
    for (const size_t i : carried) {
      if (!needs_reach(i)) continue;
      const Tensor own = moved(reach_tensor(found[i], arguments[i]), placement);
      next.carry.push_back(i < carries ? own
                                       : either_reach(moved(step.carry[next.carry.size()], placement), own));
    }
    for (const size_t i : stacked) next.slices.push_back(gradient(i));
    for (const size_t i : stacked) {
      if (needs_reach(i)) next.slices.push_back(reach_tensor(found[i], arguments[i]));
    }
    return next;
  };
  const ir::Loop back{.length = loop.length, .reverse = !loop.reverse};
  const Scanned end = loop.is_dynamic ? scan_first("while_loop", entry.outputs[1], back, step_back, start)
                                      : scan_as("scan", back, step_back, start);

  Cotangents gradients(inputs.size());
  const auto collect = [&](const std::vector<size_t>& positions, const Tensors& results) {
    for (size_t k = 0, next = positions.size(); k < positions.size(); ++k) {
      const size_t i = positions[k];
      gradients[i] = {astype(results[k], inputs[i].dtype()), {}, needs_reach(i)};
      if (!needs_reach(i)) continue;
      if (!wholly_reached[i] || loop.is_dynamic)
        gradients[i].reach = astype(results[next], inputs[i].dtype());
      ++next;
    }
  };
  collect(carried, end.carry);
  collect(stacked, end.slices);
  return gradients;
}

}  // namespace weft::detail
