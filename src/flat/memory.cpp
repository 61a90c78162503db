#include "backends/cpu/lapack/api.hpp"
#include "backends/cuda/driver/search.hpp"
#include "backends/cuda/sharing.hpp"
#include "backends/registry.hpp"
#include "flat/flat.hpp"
#include "io/mapping.hpp"
#include "tensor/context.hpp"
#include "weft/ops.hpp"

namespace weft::flat {
namespace {

bool is_card(Device device) { return device.kind() == Device::Kind::cuda; }

/// For a destructor. A failure shows again at the next wait.
void order_quietly(void (*order)(int card), Device device) noexcept {
  try {
    if (is_card(device)) order(device.index());
  } catch (const DeviceError&) {
    return;
  }
}

bool is_dense(const ForeignArray& array) {
  const Shape strides = row_major_strides(array.shape);
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    if (array.shape[axis] != 1 && array.strides[axis] != strides[axis])
      return element_count(array.shape) == 0;
  }
  return true;
}

}  // namespace

Tensor copy_of(const ForeignArray& array) {
  const Type type{array.dtype, array.shape};
  const detail::Placement placement{array.device, is_card(array.device)};
  if (type.size() == 0) return detail::allocate_tensor(type, placement);
  int64_t first = 0, last = 0;
  for (size_t axis = 0; axis < type.shape.size(); ++axis) {
    const int64_t reach = (type.shape[axis] - 1) * array.strides[axis];
    (reach < 0 ? first : last) += reach;
  }
  const Type span = is_dense(array) ? type : Type{type.dtype, {last - first + 1}};
  Tensor copy = detail::allocate_tensor(span, placement);
  backend_for(array.device).copy(address_of(copy), array.data + first * itemsize(type.dtype), span.bytes());
  // Its owner may overwrite or free the array as soon as this returns, on any stream.
  if (is_card(array.device)) cuda::order_before_others(array.device.index());
  if (is_dense(array)) return copy;
  const detail::EagerScope eager;
  Tensor positions = asarray(-first, {.device = array.device});
  for (size_t axis = 0; axis < type.shape.size(); ++axis) {
    positions = expand_dims(positions, {-1}) + arange(type.shape[axis]) * array.strides[axis];
  }
  return detail::wrap_buffer(take(copy, positions).state().buffer, type, placement);
}

Tensor borrow(const ForeignArray& array, std::shared_ptr<void> owner) {
  const Type type{array.dtype, array.shape};
  if (type.size() == 0) return copy_of(array);
  backend_for(array.device);
  if (!is_dense(array) || reinterpret_cast<uintptr_t>(array.data) % 16 != 0) {
    throw ValueError("copy=False needs a dense, row-major array that starts on a multiple of 16 bytes.");
  }
  const auto release = [owner = std::move(owner), device = array.device] {
    order_quietly(cuda::order_before_others, device);
  };
  auto buffer = std::make_shared<Buffer>(const_cast<std::byte*>(array.data), type.bytes(), release);
  return detail::wrap_buffer(std::move(buffer), type, {array.device, is_card(array.device)});
}

Tensor mapped(const std::byte* data, DType dtype, const Shape& shape, std::shared_ptr<void> owner) {
  return io::mapped_tensor(data, {dtype, shape}, std::move(owner));
}

std::byte* address_of(const Tensor& x) { return detail::buffer_on(x, x.device())->data(); }

Tensor copied(const Tensor& x, Device device) {
  std::shared_ptr<Buffer> buffer = detail::buffer_on(x, device);
  if (device != x.device()) return detail::wrap_buffer(buffer, detail::type_of(x), {device, true});
  Tensor copy = detail::allocate_tensor(detail::type_of(x), {device, true});
  const int64_t bytes = detail::type_of(x).bytes();
  if (bytes > 0) backend_for(device).copy(address_of(copy), buffer->data(), bytes);
  return copy;
}

Tensor portable_copy(const Tensor& x) {
  const Tensor copy = copied(x, Device());
  const detail::EagerScope eager;
  return x.dtype() == bfloat16 ? astype(copy, float32) : copy;
}

uintptr_t own_stream(Device card) { return cuda::own_stream(card.index()); }

void lend(Device device, std::optional<uintptr_t> stream) {
  if (runtime::Backend& backend = backend_for(device); !is_card(device) || backend.has_unseen_checks()) {
    backend.synchronize();
  } else if (stream) {
    cuda::order_before_stream(device.index(), *stream);
  }
}

void take_back(Device device) noexcept { order_quietly(cuda::order_after_others, device); }

std::vector<std::byte> to_bytes(const Tensor& x) { return detail::to_host(x).bytes; }

Tensor from_bytes(std::span<const std::byte> bytes, DType dtype, const Shape& shape,
                  std::optional<Device> device) {
  const Type type{dtype, shape};
  if (std::ssize(bytes) != type.bytes()) throw ValueError("the tensor's bytes are damaged.");
  return detail::from_host(bytes.data(), type, detail::placement_for(device));
}

void offer_lapack(std::string file) { cpu::lapack::offer(std::move(file)); }

void add_library_folder(std::string folder) { cuda::add_library_folder(std::move(folder)); }

}  // namespace weft::flat
