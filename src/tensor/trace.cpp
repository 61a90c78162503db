#include "tensor/trace.hpp"

#include <algorithm>

#include "core/check.hpp"
#include "tensor/double_trace.hpp"
#include "tensor/naming.hpp"
#include "tensor/numerics.hpp"

namespace weft::detail {
namespace {

std::atomic<uint64_t> traces_started;

}  // namespace

Trace::Trace(std::string_view transform) : transform_(transform), id_(++traces_started) {}

Tensor Trace::stand_in(ir::ValueId value, Placement placement, bool weak) const {
  auto state = std::make_shared<TensorState>(
      TensorState{traced_.graph.values[value], placement, weak, nullptr, id_, value});
  DoubleTrace::note_stand_in(state);
  return Tensor(std::move(state));
}

Tensor Trace::add_argument(const TensorState& like) {
  Tensor argument = stand_in(traced_.graph.add_input(like.type), like.placement, like.weak);
  argument.state().unreached = like.unreached;
  argument.state().lineage = like.lineage;
  return argument;
}

ir::ValueId Trace::value_of(const Tensor& tensor) {
  if (tensor.state().trace == id_) return tensor.state().value;
  check_alive(tensor);
  const auto [place, is_new] = captured_.try_emplace(&tensor.state());
  if (is_new) {
    place->second = capture_inputs_.emplace_back(traced_.graph.add_value(type_of(tensor)));
    traced_.captures.push_back(tensor);
  }
  return place->second;
}

void Trace::require(Placement placement) {
  if (!placement.placed) return;
  if (traced_.device && traced_.device != placement.device) {
    fail<ValueError>(
        "{}: the function computes on both {} and {}, but it must run on one device. Move its tensors and "
        "Variables there with to().",
        transform_, traced_.device->name(), placement.device.name());
  }
  traced_.device = placement.device;
}

Tensors Trace::add(const ir::OperationPtr& operation, std::span<const Tensor> inputs, Placement placement,
                   bool weak) {
  require(placement);
  TracedNumerics::note_operation();
  ir::Node node{operation};
  for (const Tensor& input : inputs) node.inputs.push_back(value_of(input));
  Tensors outputs;
  const ir::Origin origin = current_origin();
  for (const ir::ValueId value : traced_.graph.add(std::move(node))) {
    traced_.graph.set_origin(value, origin);
    outputs.push_back(stand_in(value, placement, weak));
  }
  return outputs;
}

Tensor Trace::rename(const Tensor& tensor, Placement placement) {
  return stand_in(value_of(tensor), placement, tensor.state().weak);
}

Trace::Slot& Trace::slot_of(const Variable& variable) {
  const auto [place, is_new] = slot_places_.try_emplace(&variable.state(), slots_.size());
  if (is_new) {
    const std::lock_guard lock(variable.state().mutex);
    const Tensor& value = variable.state().value;
    check_alive(value);
    const ir::ValueId input = traced_.graph.add_value(type_of(value));
    slots_.push_back({variable, input, stand_in(input, placement_of(value), false)});
  }
  return slots_[place->second];
}

Tensor Trace::read(const Variable& variable) { return slot_of(variable).current; }

void Trace::write(const Variable& variable, const Tensor& value) {
  require(placement_of(value));
  Slot& slot = slot_of(variable);
  slot.current = value;
  slot.written = true;
}

void Trace::note(const Setting& setting, int64_t value) {
  const auto is_it = [&](const auto& noted) { return noted.first.is(setting); };
  if (std::ranges::none_of(traced_.settings, is_it)) traced_.settings.emplace_back(setting, value);
}

Traced Trace::finish(const Tensors& results) {
  ir::Graph& graph = traced_.graph;
  for (const Tensor& result : results) {
    graph.outputs.push_back(value_of(result));
    traced_.results.push_back({type_of(result), placement_of(result), result.state().weak});
    traced_.results.back().unreached = result.state().unreached;
    traced_.results.back().lineage = result.state().lineage;
  }
  for (const Slot& slot : slots_) {
    if (!slot.written) continue;
    graph.outputs.push_back(value_of(slot.current));
    traced_.writes.push_back(slot.variable);
  }
  graph.inputs.insert(graph.inputs.end(), capture_inputs_.begin(), capture_inputs_.end());
  for (const Slot& slot : slots_) {
    graph.inputs.push_back(slot.input);
    traced_.reads.push_back(slot.variable);
  }
  DoubleTrace::note_end(id_, traced_);
  return std::move(traced_);
}

Device device_of(const Traced& traced) {
  if (traced.device) return *traced.device;
  const auto is_placed = [](const TensorState& result) { return result.placement.placed; };
  const auto placed = std::ranges::find_if(traced.results, is_placed);
  if (placed != traced.results.end()) return placed->placement.device;
  for (const TensorState& result : traced.results) {
    if (result.placement.device.kind() != Device::Kind::cpu) return result.placement.device;
  }
  return traced.results.empty() && !traced.writes.empty() ? traced.writes[0].device() : Device();
}

}  // namespace weft::detail
