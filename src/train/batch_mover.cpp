#include "train/batch_mover.hpp"

#include <algorithm>

#include "backends/registry.hpp"
#include "tensor/context.hpp"

namespace weft::detail {
namespace {

/// A smaller upload takes the device less time than the staging buffer's extra calls take the host.
constexpr int64_t least_staged_bytes = 128 << 10;

bool is_on_host(const Tensor& part) { return !is_traced(part) && part.device().kind() == Device::Kind::cpu; }

}  // namespace

void BatchMover::move(Tensors& batch, Device device) {
  if (std::ranges::all_of(batch, [&](const Tensor& part) { return placement_of(part).device == device; }))
    return;
  int64_t bytes = 0;
  for (const Tensor& part : batch) bytes += is_on_host(part) ? type_of(part).bytes() : 0;
  if (bytes >= least_staged_bytes && !is_transforming()) {
    try {
      stage(batch, device);
    } catch (const MemoryError&) {
      staging_.reset();  // A plain upload needs less room.
    }
  }
  for (Tensor& part : batch) {
    if (part.device() != device) part = part.to(device);
  }
}

void BatchMover::stage(Tensors& batch, Device device) {
  if (!staging_ || device_ != device) staging_ = backend_for(device).make_staging_buffer();
  device_ = device;
  if (!staging_) return;
  Tensors moved = batch;
  std::vector<runtime::StagingBuffer::Upload> load;
  for (size_t i = 0; i < batch.size(); ++i) {
    if (!is_on_host(batch[i])) continue;
    const Type& type = type_of(batch[i]);
    moved[i] = allocate_tensor(type, {device, true});
    load.push_back({moved[i].state().buffer->data(), batch[i].state().buffer->data(), type.bytes()});
  }
  staging_->send(load);
  batch = std::move(moved);
}

}  // namespace weft::detail
