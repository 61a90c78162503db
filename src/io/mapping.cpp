#include "io/mapping.hpp"

#include "io/numpy.hpp"
#include "tensor/state.hpp"

namespace weft::io {
namespace {

/// Marks a Buffer as mapped, by being its deleter.
struct DeleteMapped {
  void operator()(Buffer* buffer) const { delete buffer; }
};

}  // namespace

Tensor map_npy(const std::string& path) {
  const InputFile file(path);
  const auto [type, offset] = locate_npy(file);
  const std::shared_ptr<std::byte> mapping = file.map();
  return mapped_tensor(mapping.get() + offset, type, mapping);
}

Tensor mapped_tensor(const std::byte* data, const Type& type, std::shared_ptr<void> owner) {
  auto* buffer = new Buffer(const_cast<std::byte*>(data), type.bytes(), [owner = std::move(owner)] {});
  return detail::wrap_buffer({buffer, DeleteMapped()}, type, {});
}

bool is_mapped(const Tensor& tensor) {
  return std::get_deleter<DeleteMapped>(tensor.state().buffer) != nullptr;
}

}  // namespace weft::io
