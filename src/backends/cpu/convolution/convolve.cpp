#include "backends/cpu/convolution/convolve.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "backends/cpu/contest.hpp"
#include "backends/cpu/convolution/shape.hpp"
#include "backends/cpu/onednn/kernels.hpp"

namespace weft::cpu {
namespace {

class Convolving final : public Routine {
 public:
  Convolving(const PlacedNest& placed, ConvolverPtr convolver)
      : name_(placed.operation->call()->name),
        first_(placed.inputs[0]),
        second_(placed.inputs[1]),
        result_(placed.outputs[0]),
        convolver_(std::move(convolver)) {}

  void run(Table table) const override {
    convolver_->run(first_.as<std::byte>(table), second_.as<std::byte>(table), result_.as<std::byte>(table));
  }
  std::string describe() const override { return fmt::format("{}: {}", name_, convolver_->describe()); }

 private:
  std::string name_;
  Operand first_, second_, result_;
  ConvolverPtr convolver_;
};

}  // namespace

bool bids_for_convolution(const ir::Operation& operation) {
  // With windows of one element, the definition is a plain product, which can have an epilogue.
  const auto is_plain = [](const ConvolutionShape::Axis& axis) {
    return axis.taps == 1 && axis.stride == 1 && axis.before == 0 && axis.count == axis.size;
  };
  const std::optional<ConvolutionShape> shape = shape_convolution(operation);
  return shape && shape->weights() > 0 && shape->batch > 0 && !std::ranges::all_of(shape->axes, is_plain);
}

RoutinePtr convolve(const PlacedNest& placed, Resources& resources) {
  const ir::Operation& operation = *placed.operation;
  const ConvolutionShape shape = *shape_convolution(operation);
  const int threads = resources.plan_parts(shape.multiplications() / resources.simd.lanes(shape.dtype));
  ConvolverPtr convolver;
  const auto prepare = [&](bool from_library) {
    const auto own = shape.result == ConvolutionShape::Result::weight ? correlate : slide_weights;
    convolver = (from_library ? onednn::convolve : own)(shape, threads);
    return convolver != nullptr;
  };
  std::vector<std::vector<std::byte>> arrays;
  const auto time = [&] {
    if (arrays.empty()) {
      for (const Type& type : {operation.inputs[0], operation.inputs[1], operation.outputs[0]})
        arrays.emplace_back(type.bytes());
    }
    return seconds_of([&] { convolver->run(arrays[0].data(), arrays[1].data(), arrays[2].data()); });
  };
  const ir::Call& call = *operation.call();
  const auto title = [&] {
    return fmt::format("{} of {} and {}", call.name, to_string(operation.inputs[0]),
                       to_string(operation.inputs[1]));
  };
  choose_kernel({title, call.attributes, shape.multiplications(), prepare, time}, resources);
  return std::make_unique<Convolving>(placed, std::move(convolver));
}

}  // namespace weft::cpu
