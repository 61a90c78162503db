#include "backends/gpu/strategies/row_stores.hpp"

#include <numeric>

namespace weft::gpu {
namespace {

class RowStores final : public Strategy {
 public:
  RowStores(KernelBuilder& b, const compiler::Stage& stage)
      : b_(b),
        stage_(stage),
        updates_(stage.operation->inputs[2]),
        adds_(stage.operation->call_to<ir::calls::UpdateRows>()->adds),
        lanes_(adds_ ? 1 : static_cast<int>(std::gcd(updates_.shape[1], 16 / itemsize(updates_.dtype)))) {}

  int64_t blocks() const override { return ceil_div(updates_.size() / lanes_, block_threads); }

  void build(const Value& block) override {
    const Value first = b_.index((block * block_threads + thread()) * lanes_),
                width = b_.size(updates_.shape[1]);
    b_.when(first < b_.size(updates_.size()), [&] {
      const Value row =
          convert(Scalar::index, KernelBuilder::element(b_.operand(stage_.inputs[1]), first / width));
      const Buffer to = b_.operand(stage_.outputs[0]);
      const Value address = b_.index(row * width + first % width);
      const Values values = b_.load(b_.operand(stage_.inputs[2]), first, lanes_);
      if (!adds_) return b_.store(to, address, values);
      b_.when(to.guarded ? b_.guard() : truth(true),
              [&] { b_.add({Store{to.pointer, address, values[0], true}}); });
    });
  }

 private:
  KernelBuilder& b_;
  const compiler::Stage& stage_;
  const Type& updates_;
  bool adds_;
  int lanes_;
};

}  // namespace

std::unique_ptr<Strategy> plan_row_stores(KernelBuilder& b, const compiler::Stage& stage) {
  return std::make_unique<RowStores>(b, stage);
}

}  // namespace weft::gpu
