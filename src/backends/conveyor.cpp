#include "backends/conveyor.hpp"

#include "backends/cuda/backend.hpp"
#include "backends/cuda/conveyor.hpp"

namespace weft {

std::unique_ptr<Conveyor> make_conveyor(Device device) {
  if (device.kind() != Device::Kind::cuda) return nullptr;
  return cuda::make_conveyor(cuda::runtime_of(device.index()));
}

}  // namespace weft
