#include "train/frozen.hpp"

#include "core/check.hpp"
#include "io/stream.hpp"
#include "nn/module_state.hpp"
#include "nn/state_dict.hpp"
#include "ops/host_values.hpp"

namespace weft::detail {
namespace {

const std::string frozen_prefix = "trainer.frozen.";

int64_t checksum_of(const Variable& variable) {
  const Tensor value = variable;
  const uint32_t of_type = io::update_checksum(0, to_string(type_of(value)));
  if (value.size() == 0) return of_type;
  const std::shared_ptr<Buffer> buffer = buffer_on(value, Device());
  return io::update_checksum(
      of_type, {reinterpret_cast<const char*>(buffer->data()), static_cast<size_t>(type_of(value).bytes())});
}

}  // namespace

FrozenWeights::FrozenWeights(const std::vector<Variable>& trained) {
  for (const Variable& parameter : trained) changing_.insert(&parameter.state());
}

void FrozenWeights::note(const LossRecord& record) {
  for (const auto& [variable, before] : record.log.assigned) changing_.insert(&variable.state());
  knows_buffers_ = true;
}

void FrozenWeights::leave_out(const nn::Module& model, TensorDict& state) const {
  LossVariables::Known parameters;
  for (const nn::Parameter& parameter : model.parameters()) parameters.insert(&parameter.state());
  for (const auto& [name, variable] : state_variables(model)) {
    if (changing_.contains(&variable.state())) continue;
    if (!knows_buffers_ && !parameters.contains(&variable.state())) continue;
    state.erase("model." + name);
    state.emplace(frozen_prefix + name, host_scalar(checksum_of(variable)));
  }
}

LossVariables::Known FrozenWeights::take(std::string_view function, const nn::Module& model,
                                         TensorDict& state) {
  TensorDict saved = extract_prefixed(state, frozen_prefix);
  const size_t count = saved.size();
  LossVariables::Known left_out;
  for (const auto& [name, variable] : state_variables(model)) {
    const auto entry = saved.find(frozen_prefix + name);
    if (entry == saved.end() || type_of(entry->second) != Type{int64, {}}) continue;
    if (entry->second.item<int64_t>() != checksum_of(variable)) continue;
    saved.erase(entry);
    left_out.insert(&variable.state());
  }
  if (saved.empty()) return left_out;
  fail<ValueError>(
      "{}: it was saved without its {} frozen tensors, and this model lacks {} of them or has other values, "
      "such as in \"{}\". First give the model the weights that it was trained with, in the same types.",
      function, count, saved.size(), saved.begin()->first.substr(frozen_prefix.size()));
}

void FrozenWeights::note_loaded(const nn::Module& model, const LossVariables::Known& left_out) {
  if (left_out.empty()) return;
  for (const auto& [name, variable] : state_variables(model)) {
    if (!left_out.contains(&variable.state())) changing_.insert(&variable.state());
  }
  knows_buffers_ = true;
}

}  // namespace weft::detail
