#include "tensor/specialisation.hpp"

#include <algorithm>

#include "core/check.hpp"
#include "core/hash.hpp"
#include "tensor/apply.hpp"
#include "tensor/nan.hpp"
#include "tensor/numerics.hpp"
#include "tensor/random_state.hpp"

namespace weft::detail {

Specialisation::Specialisation(const ProgramCache::Call& call) : fixed_(call.fixed), objects_(call.objects) {
  const TracedNumerics numerics;
  for (const Tensor& input : call.inputs) {
    arguments_.push_back({type_of(input), placement_of(input), input.state().weak});
    arguments_.back().unreached = input.state().unreached;
  }
  const auto function = [&](const Tensors& inputs) {
    const ArgumentValues readable(inputs, call.inputs, read_arguments_);
    ProgramCache::Result result = call.function(inputs);
    structure_ = std::move(result.structure);
    return with_widths(std::move(result.tensors), inputs);
  };
  WatchedTrace watched = trace_watched([&] { return trace("compile", arguments_, function); });
  traced_ = std::move(watched.traced);
  validity_ = std::move(watched.validity);
  cause_ = std::move(watched.cause);
  new_numbers_ = std::move(watched.new_numbers);
  options_.numerics = numerics.gathered();
  const size_t first_variable = arguments_.size() + traced_.captures.size();
  for (size_t i = 0; i < traced_.reads.size(); ++i) {
    const Variable& variable = traced_.reads[i];
    const size_t writes = options_.updates.size();
    const bool written = writes < traced_.writes.size() && traced_.writes[writes].is(variable);
    variables_.push_back({variable.state().type, variable.device(), written});
    draws_ |= written && is_random_state(variable);
    if (written) options_.updates.push_back(static_cast<int>(first_variable + i));
  }
  device_ = device_of(traced_);
}

bool Specialisation::choose_program(std::span<const SharedProgram::Pointer> known,
                                    std::shared_ptr<Family> family) {
  Hasher shapes;
  for (const TensorState& argument : arguments_) shapes.add({float32, argument.type.shape});
  program_ = SharedProgram::serving(
      {fixed_, traced_.graph, device_, options_, shapes.value(), std::move(family)}, known, new_numbers_);
  return std::ranges::count(known, program_) == 0;
}

bool Specialisation::has_other_shapes(const ProgramCache::Call& call) const {
  return !std::ranges::equal(call.inputs, arguments_, [](const Tensor& given, const TensorState& own) {
    return given.shape() == own.type.shape;
  });
}

int64_t Specialisation::footprint(std::unordered_set<const Buffer*>& counted) const {
  constexpr int64_t bytes_a_node = 2048;
  int64_t bytes = bytes_a_node * std::ssize(traced_.graph.nodes);
  for (const Tensor& capture : traced_.captures) {
    if (counted.insert(capture.state().buffer.get()).second) bytes += type_of(capture).bytes();
  }
  return bytes;
}

const char* Specialisation::mismatch(const ProgramCache::Call& call) const {
  if (call.fixed != fixed_ || call.inputs.size() != arguments_.size()) {
    return "an integer, boolean or string argument, or the structure of the arguments";
  }
  if (call.objects != objects_) return "an object among the arguments";
  if (validity_ && *validity_ != Validity::valid) return "a Python value that it reads";
  for (size_t i = 0; i < arguments_.size(); ++i) {
    const TensorState& given = call.inputs[i].state();
    if (given.type != arguments_[i].type || given.weak != arguments_[i].weak)
      return "an argument's shape or type";
    if (given.placement != arguments_[i].placement) return "an argument's device";
    if (given.unreached != arguments_[i].unreached) return "which parameters have a gradient";
  }
  if (!have_same_elements(read_arguments_, call.inputs)) return "an argument that decides a shape";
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
  tables_.clear();
  for (const Tensor& table : program_->tables_for(traced_.graph))
    tables_.push_back(buffer_on(table, device_));
  const bool is_new = program_->build();
  built_ = true;
  return is_new;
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
  Runner& runner = program_->runner(repeats);
  const RandomTurn turn = draws_ ? random_turn() : RandomTurn();
  std::vector<std::byte*> slots;
  slots.reserve(runner.slot_count());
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
  for (const std::shared_ptr<Buffer>& table : tables_) slots.push_back(table->data());

  ProgramCache::Result result{.structure = structure_};
  result.tensors.reserve(traced_.results.size());
  for (const TensorState& like : traced_.results) {
    auto buffer = std::make_shared<Buffer>(runner.pool(), like.type);
    slots.push_back(buffer->data());
    result.tensors.push_back(
        make_tensor({like.type, {device_, like.placement.placed}, like.weak, std::move(buffer)}));
    result.tensors.back().state().unreached = like.unreached;
  }
  slots.push_back(nullptr);
  runner.run(slots, repeats);
  for (size_t i = 0; i < result.tensors.size(); ++i) {
    const Placement wanted = traced_.results[i].placement;
    if (wanted.placed && wanted.device != device_) result.tensors[i] = result.tensors[i].to(wanted.device);
  }
  return result;
}

std::string Specialisation::explain(std::string_view stage) {
  return program_->explain(traced_.graph, stage);
}

}  // namespace weft::detail
