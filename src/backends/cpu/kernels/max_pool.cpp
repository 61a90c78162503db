// Max pooling along one axis, and its gradient.
#include <fmt/format.h>

#include <algorithm>

#include "backends/cpu/kernels/row_calls.hpp"
#include "backends/cpu/run/threads.hpp"
#include "backends/cpu/simd/pool_kernels.hpp"

namespace weft::cpu {
namespace {

PoolBlock whole_pool(const ir::Operation& operation) {
  const auto& pooling = *operation.call_to<ir::calls::Pooling>();
  const ir::calls::Window& window = pooling.window;
  const std::span sizes(operation.inputs[0].shape);
  return {element_count(sizes.first(pooling.axis)),
          element_count(sizes.subspan(pooling.axis + 1)),
          window.size,
          window.taps,
          window.stride,
          window.dilation,
          window.before,
          window.count};
}

class MaxPool final : public Divided {
 public:
  MaxPool(const PlacedNest& placed, double cycles, Resources& resources)
      : Divided(resources),
        name_(placed.operation->call()->name()),
        whole_(whole_pool(*placed.operation)),
        inputs_(placed.inputs),
        result_(placed.outputs[0]),
        block_lines_(placed.split.step * (whole_.lines / placed.operation->inputs[0].shape[0])) {
    const int wanted = resources.plan_parts(cycles, placed.split.most_parts);
    set_parts(block_lines_ > 0 ? ceil_div(whole_.lines, block_lines_)
                               : std::min<int64_t>(wanted, whole_.lines));
  }

  void run_part(Table table, int64_t part) const override {
    const auto start = [&](int64_t i) {
      return block_lines_ > 0 ? std::min(i * block_lines_, whole_.lines)
                              : part_start(whole_.lines, parts(), i);
    };
    const auto from = [&](Operand array, int64_t length) {
      return (array + start(part) * length * whole_.inner * itemsize(float32)).as<float>(table);
    };
    const bool is_gradient = inputs_.size() > 1;
    PoolBlock block = whole_;
    block.lines = start(part + 1) - start(part);
    block.input = from(inputs_[0], whole_.size);
    block.result = from(result_, is_gradient ? whole_.size : whole_.count);
    if (is_gradient) {
      block.output = from(inputs_[1], whole_.count);
      block.cotangent = from(inputs_[2], whole_.count);
    }
    kernel_(block);
  }

  std::string describe() const override {
    return block_lines_ > 0 ? name_ : fmt::format("{}: {} thread(s)", name_, parts());
  }

 private:
  std::string name_;
  PoolBlock whole_;
  PoolKernel kernel_ = pool_kernel();
  std::vector<Operand> inputs_;
  Operand result_;
  int64_t block_lines_;  // 0 outside a row chain
};

}  // namespace

std::optional<RowCall> max_pool_call(const ir::Operation& operation) {
  constexpr int64_t least_lanes = 4;
  const auto* pooling = operation.call_to<ir::calls::Pooling>();
  if (pooling == nullptr || pooling->statistic != ir::calls::Pooling::Statistic::maximum ||
      pool_kernel() == nullptr)
    return std::nullopt;
  const PoolBlock whole = whole_pool(operation);
  const int64_t lanes = whole.inner > 1 ? whole.inner : whole.count * (whole.is_tiled() ? whole.lines : 1);
  if (lanes < least_lanes || (whole.inner == 1 && whole.stride > 2)) return std::nullopt;
  const int64_t vectors =
      whole.lines * whole.count * whole.inner / std::min<int64_t>(lanes, simd_target().narrow_lanes);
  return RowCall{{operation.inputs[0].shape[0]},
                 static_cast<double>(vectors * whole.taps),
                 &Costs::window,
                 [](const PlacedNest& placed, double cycles, Resources& resources) -> DividedPtr {
                   return std::make_unique<MaxPool>(placed, cycles, resources);
                 }};
}

}  // namespace weft::cpu
