// Uploads that do not wait behind the work that is queued on a device.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace weft::runtime {

/// For one thread at a time. It holds room for two loads, on the host and on the device.
class StagingBuffer {
 public:
  struct Upload {
    std::byte* to;
    const std::byte* host;
    int64_t bytes;
  };

  virtual ~StagingBuffer() = default;

  /// Has the effect of Backend::upload for each upload. It waits while two earlier loads are under way.
  /// After a MemoryError nothing has been queued.
  virtual void send(std::span<const Upload> load) = 0;
};

}  // namespace weft::runtime
