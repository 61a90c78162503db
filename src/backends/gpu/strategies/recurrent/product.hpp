// A block's part of a product whose weights stay on the chip through all the steps of a loop.
#pragma once

#include "backends/gpu/kernel/builder.hpp"
#include "backends/gpu/strategies/recurrent/plan.hpp"

namespace weft::gpu {

/// In each step, the threads that own the units `publish` their parts of the factor. After a barrier all
/// `await` the other blocks' parts and `multiply`, and after another the owners take their `sum`.
class OnChipProduct {
 public:
  /// Loads the weights of the units from `first_unit` on. A barrier of the cluster must follow.
  OnChipProduct(KernelBuilder& b, const Cell& cell, const LoopPlan& plan, size_t product,
                const Value& first_unit);

  void publish(const Value& step, const Value& row, const Value& unit, const Values& parts) const;
  void await(const Value& step) const;
  void multiply(const Value& step) const;
  Value sum(const Value& row, const Value& column) const;

 private:
  Value split() const { return own_ / 4 % cut_.splits; }
  Value column() const { return own_ / 4 / cut_.splits * 16 + own_ % 4 * 4; }
  Value factor_of(const Value& step) const { return step % buffers_ * (plan_.rows * depth_); }
  Value spilled_at(int tile, int k) const { return (((tile - cut_.kept) * 4 + k) * multipliers_ + own_) * 4; }
  Tile fetch_tile(int tile, const Value& part, const Value& unit) const;

  KernelBuilder& b_;
  const LoopPlan& plan_;
  const Cell::Product& product_;
  const LoopPlan::Product& cut_;
  int units_, parts_in_, depth_, multipliers_, pitch_, buffers_, width_;
  Value own_;  // the thread's number among those that multiply
  Buffer mailboxes_, factor_, partials_, spilled_;
  std::vector<Tile> kept_;
};

}  // namespace weft::gpu
