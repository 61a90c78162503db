#include "backends/gpu/strategies/row_stores.hpp"

#include <numeric>

#include "backends/gpu/kernel/expressions.hpp"

namespace weft::gpu {
namespace {

class RowStores final : public Strategy {
 public:
  RowStores(KernelBuilder& b, const compiler::Stage& stage)
      : b_(b),
        stage_(stage),
        updates_(stage.operation->inputs[2]),
        lanes_(static_cast<int>(std::gcd(updates_.shape[1], 16 / itemsize(updates_.dtype)))) {}

  int64_t blocks() const override { return ceil_div(updates_.size() / lanes_, block_threads); }

  void build(const Value& block) override {
    const Value first = b_.index((block * block_threads + thread()) * lanes_),
                width = b_.size(updates_.shape[1]);
    b_.when(first < b_.size(updates_.size()), [&] {
      const Value row =
          convert(Scalar::index, KernelBuilder::element(b_.operand(stage_.inputs[1]), first / width));
      b_.store(b_.operand(stage_.outputs[0]), b_.index(row * width + first % width),
               b_.load(b_.operand(stage_.inputs[2]), first, lanes_));
    });
  }

 private:
  KernelBuilder& b_;
  const compiler::Stage& stage_;
  const Type& updates_;
  int lanes_;
};

// A thread for each element, so that a row's updates reach the memory together.
class Entries final : public Strategy {
 public:
  Entries(KernelBuilder& b, const compiler::Stage& stage)
      : b_(b), stage_(stage), nest_(*stage.operation->call()->definition->nodes[0].operation->nest()) {}

  int64_t blocks() const override { return ceil_div(element_count(nest_.domain()), block_threads); }

  void build(const Value& block) override {
    Value place = b_.index(block * block_threads + thread());
    b_.when(place < b_.size(element_count(nest_.domain())), [&] {
      std::vector<Buffer> inputs;
      for (size_t i = 1; i < stage_.inputs.size(); ++i) inputs.push_back(b_.operand(stage_.inputs[i]));
      Expressions values(b_, nest_, inputs, {});
      for (int loop = nest_.rank - 1; loop >= 0; --loop) {
        const Value extent = b_.size(nest_.extents[loop]);
        values.bind(loop, {loop == 0 ? place : b_.index(place % extent)});
        if (loop > 0) place = b_.index(place / extent);
      }
      values.write(nest_.results);
      const Buffer to = b_.operand(stage_.outputs[0]);
      const Value address = convert(Scalar::index, values.at(nest_.results[0], {}));
      const Value& update = values.at(nest_.results[1], {});
      if (!stage_.operation->call_to<ir::calls::UpdateRows>()->adds) return b_.store(to, address, {update});
      b_.when(to.guarded ? b_.guard() : truth(true),
              [&] { b_.add({Store{to.pointer, address, update, true}}); });
    });
  }

 private:
  KernelBuilder& b_;
  const compiler::Stage& stage_;
  const ir::Nest& nest_;
};

}  // namespace

std::unique_ptr<Strategy> plan_row_stores(KernelBuilder& b, const compiler::Stage& stage) {
  if (stage.operation->call_to<ir::calls::UpdateRows>()->computes_entries)
    return std::make_unique<Entries>(b, stage);
  return std::make_unique<RowStores>(b, stage);
}

}  // namespace weft::gpu
