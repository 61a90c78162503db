#include "tensor/specialisation.hpp"

#include <algorithm>

#include "backends/registry.hpp"
#include "core/check.hpp"
#include "tensor/apply.hpp"
#include "tensor/nan.hpp"
#include "tensor/numerics.hpp"
#include "tensor/stages.hpp"

namespace weft::detail {

Specialisation::Specialisation(const ProgramCache::Call& call) : fixed_(call.fixed) {
  const TracedNumerics numerics;
  for (const Tensor& input : call.inputs) {
    arguments_.push_back({type_of(input), placement_of(input), input.state().weak});
    arguments_.back().unreached = input.state().unreached;
  }
  traced_ = trace("compile", arguments_, [&](const Tensors& inputs) {
    ProgramCache::Result result = call.function(inputs);
    structure_ = std::move(result.structure);
    std::ranges::transform(result.tensors, result.tensors.begin(), strengthened);
    return result.tensors;
  });
  options_.numerics = numerics.gathered();
  const size_t first_variable = arguments_.size() + traced_.captures.size();
  for (size_t i = 0; i < traced_.reads.size(); ++i) {
    const Variable& variable = traced_.reads[i];
    const size_t writes = options_.updates.size();
    const bool written = writes < traced_.writes.size() && traced_.writes[writes].is(variable);
    variables_.push_back({variable.state().type, variable.device(), written});
    if (written) options_.updates.push_back(static_cast<int>(first_variable + i));
  }
  device_ = device_of(traced_);
}

const char* Specialisation::mismatch(const ProgramCache::Call& call) const {
  if (call.fixed != fixed_ || call.inputs.size() != arguments_.size()) {
    return "an integer, boolean or string argument, or the structure of the arguments";
  }
  for (size_t i = 0; i < arguments_.size(); ++i) {
    const TensorState& given = call.inputs[i].state();
    if (given.type != arguments_[i].type || given.weak != arguments_[i].weak)
      return "an argument's shape or type";
    if (given.placement != arguments_[i].placement) return "an argument's device";
    if (given.unreached != arguments_[i].unreached) return "which parameters have a gradient";
  }
  if (NumericModes() != modes_) return "the math mode, the precision or the default type";
  for (const auto& [setting, value] : traced_.settings) {
    if (setting.peek() != value) return "a module's training flag or another mode";
  }
  for (size_t i = 0; i < variables_.size(); ++i) {
    const Variable& variable = traced_.reads[i];
    if (variable.state().type != variables_[i].type ||
        (!variable.state().roaming && variable.device() != variables_[i].device)) {
      return "a Variable's type or device";
    }
  }
  return nullptr;
}

bool Specialisation::build() {
  if (built_) return false;
  const std::lock_guard lock(building_);
  if (built_) return false;
  captures_.clear();
  for (const Tensor& capture : traced_.captures) captures_.push_back(buffer_on(capture, device_));
  runner_.emplace(traced_.graph, device_, options_);
  built_ = true;
  return true;
}

void Specialisation::search_for_nan(Tensors inputs) const {
  inputs.insert(inputs.end(), traced_.captures.begin(), traced_.captures.end());
  for (const Variable& variable : traced_.reads) inputs.push_back(variable.value());
  const MathModeScope as_compiled(options_.numerics.mode);
  detail::search_for_nan(traced_.graph, inputs, device_);
}

ProgramCache::Result Specialisation::run(const Tensors& arguments, int64_t repeats) {
  if (!is_detecting_nan()) return launch(arguments, repeats);
  // The search comes first, so that a step with a NaN changes no Variable.
  ProgramCache::Result result;
  for (; repeats > 0; --repeats) {
    search_for_nan(arguments);
    result = launch(arguments, 1);
  }
  return result;
}

ProgramCache::Result Specialisation::launch(const Tensors& arguments, int64_t repeats) {
  std::vector<std::byte*> slots;
  slots.reserve(runner_->slot_count());
  std::vector<std::shared_ptr<Buffer>> copies;
  const auto address = [&](const Tensor& tensor) {
    const bool is_there = !is_traced(tensor) && tensor.device() == device_;
    return (is_there ? tensor.state().buffer : copies.emplace_back(buffer_on(tensor, device_)))->data();
  };
  for (const Tensor& argument : arguments) slots.push_back(address(argument));
  for (const std::shared_ptr<Buffer>& capture : captures_) slots.push_back(capture->data());
  for (size_t i = 0; i < variables_.size(); ++i) {
    VariableState& variable = traced_.reads[i].state();
    const std::lock_guard lock(variable.mutex);
    const bool follows = variable.roaming && variable.value.device() != device_;
    slots.push_back(variables_[i].written || follows ? variable.claim(device_) : address(variable.value));
  }

  ProgramCache::Result result{.structure = structure_};
  result.tensors.reserve(traced_.results.size());
  for (const TensorState& like : traced_.results) {
    auto buffer = std::make_shared<Buffer>(runner_->pool(), like.type);
    slots.push_back(buffer->data());
    result.tensors.push_back(wrap_buffer(std::move(buffer), like.type, {device_, like.placement.placed}));
    result.tensors.back().state().unreached = like.unreached;
  }
  slots.push_back(nullptr);
  runner_->run(slots, repeats);
  for (size_t i = 0; i < result.tensors.size(); ++i) {
    const Placement wanted = traced_.results[i].placement;
    if (wanted.placed && wanted.device != device_) result.tensors[i] = result.tensors[i].to(wanted.device);
  }
  return result;
}

std::string Specialisation::explain(std::string_view stage) {
  const std::optional<std::string> text =
      stage_text(traced_.graph, device_, options_, stage, [&](bool has_bids) {
        return built_     ? runner_->choices()
               : has_bids ? Runner(traced_.graph, device_, options_).choices()
                          : "";
      });
  if (text) return *text;
  return built_ ? runner_->source() : Runner(traced_.graph, device_, options_).source();
}

}  // namespace weft::detail
