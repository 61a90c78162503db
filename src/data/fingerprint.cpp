#include "data/fingerprint.hpp"

#include "io/stream.hpp"
#include "tensor/state.hpp"

namespace weft::detail {

int64_t fingerprint(const Tensors& tensors, bool may_wait) {
  constexpr int64_t pieces = 256, piece_bytes = 256;
  uint32_t checksum = 0;
  const auto add = [&](const void* data, size_t bytes) {
    if (bytes > 0) checksum = io::update_checksum(checksum, {static_cast<const char*>(data), bytes});
  };
  for (const Tensor& tensor : tensors) {
    add(tensor.shape().data(), tensor.shape().size() * sizeof(int64_t));
    if (is_traced(tensor) || (!may_wait && tensor.device() != Device())) continue;
    const std::shared_ptr<Buffer> buffer = buffer_on(tensor, Device());
    const int64_t bytes = type_of(tensor).bytes();
    if (bytes <= pieces * piece_bytes) {
      add(buffer->data(), bytes);
      continue;
    }
    for (int64_t piece = 0; piece < pieces; ++piece)
      add(buffer->data() + (bytes - piece_bytes) * piece / (pieces - 1), piece_bytes);
  }
  return checksum;
}

}  // namespace weft::detail
