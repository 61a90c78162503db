#include "weft/tensor.hpp"

#include "backends/registry.hpp"
#include "core/check.hpp"
#include "core/number.hpp"
#include "tensor/apply.hpp"
#include "tensor/escapes.hpp"
#include "tensor/trace.hpp"
#include "weft/tree.hpp"

namespace weft {
namespace detail {
namespace {

const Buffer& elements_of(const Tensor& tensor) {
  if (is_traced(tensor)) check_alive(tensor);  // which may give it its values
  if (!is_traced(tensor)) return *tensor.state().buffer;
  fail<ValueError>(
      "the values of a {} tensor were asked for while a function was being traced, when they are not known "
      "yet. "
      "Use where() in place of a branch on them, or return the tensor and read it outside.",
      to_string(type_of(tensor)));
}

}  // namespace

Tensor allocate_tensor(Type type, Placement placement) {
  auto buffer = std::make_shared<Buffer>(backend_for(placement.device).pool(), type);
  return wrap_buffer(std::move(buffer), std::move(type), placement);
}

Tensor wrap_buffer(std::shared_ptr<Buffer> buffer, Type type, Placement placement) {
  return make_tensor({std::move(type), placement, false, std::move(buffer)});
}

Tensor from_host(const void* data, Type type, Placement placement) {
  const int64_t bytes = type.bytes();
  Tensor tensor = allocate_tensor(std::move(type), placement);
  if (bytes > 0) backend_for(placement.device).upload(tensor.state().buffer->data(), data, bytes);
  return tensor;
}

HostArray to_host(const Tensor& tensor) {
  const Buffer& buffer = elements_of(tensor);
  HostArray array = HostArray::zeros(type_of(tensor));
  if (!array.bytes.empty())
    backend_for(tensor.device()).download(array.bytes.data(), buffer.data(), array.type.bytes());
  return array;
}

std::shared_ptr<Buffer> buffer_on(const Tensor& tensor, Device device) {
  const Buffer& source = elements_of(tensor);
  if (tensor.device() == device) return tensor.state().buffer;
  const int64_t bytes = type_of(tensor).bytes();
  runtime::Backend& backend = backend_for(device);
  auto copy = std::make_shared<Buffer>(backend.pool(), type_of(tensor));
  if (bytes == 0) return copy;
  if (tensor.device().kind() == Device::Kind::cpu) {
    backend.upload(copy->data(), source.data(), bytes);
  } else if (device.kind() == Device::Kind::cpu) {
    backend_for(tensor.device()).download(copy->data(), source.data(), bytes);
  } else {
    backend.upload(copy->data(), to_host(tensor).bytes.data(), bytes);
  }
  return copy;
}

Tensor weak_scalar(double value) {
  TensorState state = from_host(&value, {float64, {}}, {}).state();
  state.weak = true;
  return make_tensor(std::move(state));
}

}  // namespace detail

const detail::TensorState& Tensor::state() const {
  if (state_ == nullptr) fail<ValueError>("a Tensor was used before anything was assigned to it.");
  return *state_;
}

const Shape& Tensor::shape() const { return state().type.shape; }
int64_t Tensor::size() const { return state().type.size(); }
DType Tensor::dtype() const { return state().type.dtype; }
Device Tensor::device() const { return state().placement.device; }

Tensor Tensor::to(Device device) const { return detail::moved(*this, {device, true}); }

void Tensor::read(void* destination, DType to, bool single) const {
  if (single && size() != 1) {
    fail<ShapeError>("item: the tensor must have one element, but its shape is {}.", shape_text(shape()));
  }
  detail::check_read(*this);
  const std::byte* data = detail::elements_of(*this).data();
  if (device().kind() == Device::Kind::cpu) return convert_elements(data, dtype(), destination, to, size());
  if (to == dtype() && size() > 0)
    return backend_for(device()).download(destination, data, state().type.bytes());
  convert_elements(detail::to_host(*this).bytes.data(), dtype(), destination, to, size());
}

}  // namespace weft
