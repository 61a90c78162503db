// Uploads that do not wait behind the work that is queued on a device.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "weft/device.hpp"

namespace weft {

/// For one thread at a time. It holds room for two loads, on the host and on the device.
class Conveyor {
 public:
  struct Parcel {
    std::byte* to;
    const std::byte* host;
    int64_t bytes;
  };

  virtual ~Conveyor() = default;

  /// Has the effect of Backend::upload for each parcel. It waits while two earlier loads are under way.
  /// After a MemoryError nothing has been queued.
  virtual void carry(std::span<const Parcel> load) = 0;
};

/// Null for a device that has none.
std::unique_ptr<Conveyor> make_conveyor(Device device);

}  // namespace weft
