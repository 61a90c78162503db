#include "backends/registry.hpp"
#include "core/check.hpp"
#include "tensor/apply.hpp"
#include "tensor/deep_copy.hpp"
#include "tensor/narrowing.hpp"
#include "tensor/trace.hpp"

namespace weft {
namespace detail {
namespace {

Tensor as_stored(const Tensor& value, bool roaming) {
  return moved(strengthened(value), {value.device(), !roaming});
}

std::shared_ptr<VariableState> duplicate(VariableState& original) {
  auto copy = std::make_shared<VariableState>();
  const std::lock_guard lock(original.mutex);
  copy->value = original.value;
  copy->type = original.type;
  copy->roaming = original.roaming;
  return copy;
}

}  // namespace

Duplicates*& current_duplicates() {
  thread_local Duplicates* duplicates = nullptr;
  return duplicates;
}

std::byte* VariableState::claim(Device device) {
  const TensorState& state = value.state();
  const bool is_own = value.state_.use_count() == 1 && state.buffer.use_count() == 1 &&
                      !state.buffer->is_borrowed() && !state.logarithm && !state.unreached &&
                      state.tangents.empty();
  if (is_own && state.placement.device == device) return state.buffer->data();
  std::shared_ptr<Buffer> own = buffer_on(value, device);
  if (own == state.buffer) {
    runtime::Backend& backend = backend_for(device);
    own = std::make_shared<Buffer>(backend.pool(), state.type);
    if (state.type.size() > 0) backend.copy(own->data(), state.buffer->data(), state.type.bytes());
  }
  value = wrap_buffer(own, state.type, {device, !roaming});
  return own->data();
}

Variable roaming_variable(const Tensor& value) {
  std::optional<EagerScope> unrecorded;
  if (!is_traced(value)) unrecorded.emplace();
  auto state = std::make_shared<VariableState>();
  state->value = as_stored(value, true);
  state->type = type_of(state->value);
  state->roaming = true;
  return Variable(std::move(state));
}

void reset_variable(const Variable& variable, const Tensor& value) {
  if (is_traced(value)) {
    fail<ValueError>(
        "a Variable's type or device cannot change while a function is being traced. Change it before the "
        "call.");
  }
  const EagerScope unrecorded;
  const Tensor kept = as_stored(value, variable.state().roaming);
  Context::write(variable, kept);
  variable.state().type = type_of(kept);
}

}  // namespace detail

Variable::Variable(const Tensor& value) : state_(std::make_shared<detail::VariableState>()) {
  // One that is made from known values while tracing outlives the trace.
  std::optional<detail::EagerScope> unrecorded;
  if (detail::is_tracing() && !detail::is_traced(value)) unrecorded.emplace();
  state_->value = detail::as_stored(value, false);
  state_->type = detail::type_of(state_->value);
}

Variable::Variable(const Variable& other) : state_(detail::copy_handle(other.state_, detail::duplicate)) {}

Tensor Variable::value() const {
  Tensor current = detail::Context::read(*this);
  detail::InLoss::note_read(*this, current);
  return current;
}

void Variable::assign(const Tensor& value) const {
  const detail::Placement from = detail::placement_of(value);
  if (value.shape() != shape()) {
    fail<ShapeError>("assign: the Variable has shape {}, but the value has shape {}.", shape_text(shape()),
                     shape_text(value.shape()));
  }
  if (value.dtype() != dtype() && !(detail::may_be_converted(value) && is_floating(dtype()))) {
    fail<TypeError>("assign: the Variable is {}, but the value is {}. Convert it with astype().",
                    to_string(dtype()), to_string(value.dtype()));
  }
  if (!state_->roaming && from.placed && from.device != device()) {
    fail<ValueError>("assign: the Variable is on {}, but the value is on {}. Move it with to().",
                     device().name(), from.device.name());
  }
  const detail::Placement to{state_->roaming ? from.device : device(), !state_->roaming};
  detail::Context::write(*this, detail::moved(detail::converted(value, dtype()), to));
}

const Shape& Variable::shape() const { return state_->type.shape; }
int64_t Variable::size() const { return state_->type.size(); }
DType Variable::dtype() const { return state_->type.dtype; }
Device Variable::device() const {
  const std::lock_guard lock(state_->mutex);
  return state_->value.device();
}

}  // namespace weft
