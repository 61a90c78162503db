// Brings batches to the device that trains on them.
#pragma once

#include "backends/conveyor.hpp"
#include "weft/tree.hpp"

namespace weft::detail {

/// A large batch on the host travels while the steps before it run.
class BatchMover {
 public:
  void move(Tensors& batch, Device device);

 private:
  void convey(Tensors& batch, Device device);

  Device device_;  // the conveyor's
  std::unique_ptr<Conveyor> conveyor_;
};

}  // namespace weft::detail
