#include "backends/readback.hpp"

#include "backends/cuda/run/readback.hpp"

namespace weft {

std::unique_ptr<runtime::Readback> make_readback(Device device) {
  return device.kind() == Device::Kind::cuda ? cuda::make_readback(device.index()) : nullptr;
}

}  // namespace weft
