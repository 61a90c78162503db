// Brings batches to the device that trains on them.
#pragma once

#include <memory>

#include "runtime/staging.hpp"
#include "weft/tree.hpp"

namespace weft::detail {

/// A large batch on the host travels while the steps before it run.
class BatchMover {
 public:
  void move(Tensors& batch, Device device);

 private:
  void stage(Tensors& batch, Device device);

  Device device_;  // the staging buffer's
  std::unique_ptr<runtime::StagingBuffer> staging_;
};

}  // namespace weft::detail
