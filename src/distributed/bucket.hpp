// Some arrays on a device that are summed over the processes as one message.
#pragma once

#include <memory>
#include <span>
#include <string>

#include "weft/device.hpp"
#include "weft/dtype.hpp"

namespace weft::group {

struct Piece {
  std::byte* data;
  int64_t bytes;
};

/// Both methods take their place in the device's queue of work.
class Bucket {
 public:
  virtual ~Bucket() = default;

  /// Copies the pieces. If `beside`, work follows that the sum should overlap.
  virtual void start(std::span<const Piece> pieces, bool beside) = 0;
  virtual void finish(std::span<const Piece> sums) = 0;

  virtual std::string transport() const { return "MPI"; }
};

/// For `count` elements of float32 or float64. The first one on a device is an exchange.
std::unique_ptr<Bucket> make_bucket(Device device, DType dtype, int64_t count);

}  // namespace weft::group
