#include "backends/cuda/cudnn/descriptor.hpp"

#include <algorithm>

namespace weft::cuda::dnn {
namespace {

std::vector<RawDescriptor> raw_of(const std::vector<Descriptor>& descriptors) {
  std::vector<RawDescriptor> raw(descriptors.size());
  std::ranges::transform(descriptors, raw.begin(), &Descriptor::raw);
  return raw;
}

}  // namespace

Descriptor::Descriptor(const Cudnn& library, Kind kind) : state_(std::make_shared<State>(library)) {
  library.create_descriptor(kind, &state_->raw);
}

Descriptor& Descriptor::set(Attribute attribute, const std::vector<Descriptor>& parts) {
  state_->library.set(raw(), attribute, type_backend_descriptor, std::ssize(parts),
                      static_cast<const void*>(raw_of(parts).data()));
  state_->parts.insert(state_->parts.end(), parts.begin(), parts.end());
  return *this;
}

Descriptor Descriptor::finalized() const {
  state_->library.finalize(raw());
  return *this;
}

std::vector<Descriptor> Descriptor::get_parts(Attribute attribute, Kind kind, int64_t most) const {
  std::vector<Descriptor> parts;
  parts.reserve(most);
  for (int64_t i = 0; i < most; ++i) parts.emplace_back(state_->library, kind);
  int64_t count = 0;
  state_->library.get(raw(), attribute, type_backend_descriptor, most, &count,
                      static_cast<void*>(raw_of(parts).data()));
  parts.erase(parts.begin() + std::min(count, most), parts.end());
  return parts;
}

}  // namespace weft::cuda::dnn
