#include "backends/cpu/kernels/convolution/convolve.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "backends/cpu/kernels/convolution/shape.hpp"
#include "backends/cpu/kernels/row_calls.hpp"
#include "backends/cpu/onednn/kernels.hpp"
#include "backends/cpu/run/autotune.hpp"

namespace weft::cpu {
namespace {

class Convolving final : public Routine {
 public:
  Convolving(const PlacedNest& placed, ConvolverPtr convolver)
      : name_(placed.operation->call()->name()),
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

// Each block of samples is a convolution of its own, on one thread.
class SampleBlocks final : public Divided {
 public:
  SampleBlocks(const PlacedNest& placed, double cycles, Resources& resources)
      : Divided(resources),
        name_(placed.operation->call()->name()),
        source_(placed.inputs[0]),
        weight_(placed.inputs[1]),
        result_(placed.outputs[0]) {
    ConvolutionShape shape = *shape_convolution(*placed.operation);
    const int64_t batch = shape.batch, wanted = resources.plan_parts(cycles, placed.split.most_parts);
    shape.batch = placed.split.loop < 0 ? ceil_div(batch, wanted) : placed.split.step;
    set_parts(ceil_div(batch, shape.batch));
    source_bytes_ = placed.operation->inputs[0].bytes() / batch * shape.batch;
    result_bytes_ = placed.operation->outputs[0].bytes() / batch * shape.batch;
    usual_ = slide_weights(shape, 1);
    shape.batch = batch - (parts() - 1) * shape.batch;
    last_ = slide_weights(shape, 1);
  }

  void run_part(Table table, int64_t part) const override {
    (part + 1 < parts() ? usual_ : last_)
        ->run((source_ + part * source_bytes_).as<std::byte>(table), weight_.as<std::byte>(table),
              (result_ + part * result_bytes_).as<std::byte>(table));
  }
  std::string describe() const override { return fmt::format("{}: {} block(s) of samples", name_, parts()); }

 private:
  std::string name_;
  Operand source_, weight_, result_;
  int64_t source_bytes_ = 0, result_bytes_ = 0;  // of a block
  ConvolverPtr usual_, last_;
};

// In multiplications of vectors. With its copies, a convolution takes twice as long as a product.
double convolution_work(const ConvolutionShape& shape) {
  return 2 * shape.multiplications() / simd_target().lanes(shape.dtype);
}

}  // namespace

std::optional<RowCall> convolution_call(const ir::Operation& operation) {
  // Otherwise threads are better off sharing samples, and blocks would fetch the weights too often.
  constexpr int64_t least_batch = 32, most_weights = 32768;
  if (!bids_for_convolution(operation)) return std::nullopt;
  const ConvolutionShape shape = *shape_convolution(operation);
  if (shape.result == ConvolutionShape::Result::weight || shape.batch < least_batch ||
      shape.weights() > most_weights || is_autotuned(shape.multiplications())) {
    return std::nullopt;
  }
  return RowCall{{shape.batch, 1},
                 convolution_work(shape),
                 &Costs::multiply,
                 [](const PlacedNest& placed, double cycles, Resources& resources) -> DividedPtr {
                   return std::make_unique<SampleBlocks>(placed, cycles, resources);
                 }};
}

bool bids_for_convolution(const ir::Operation& operation) {
  // With windows of one element, the definition is a plain product, which can have an epilogue.
  const auto is_plain = [](const ConvolutionShape::Axis& axis) {
    return axis.taps == 1 && axis.stride == 1 && axis.before == 0 && axis.count == axis.size;
  };
  const std::optional<ConvolutionShape> shape = shape_convolution(operation);
  return shape && shape->weights() > 0 && shape->batch > 0 && !std::ranges::all_of(shape->windows, is_plain);
}

RoutinePtr convolve(const PlacedNest& placed, Resources& resources) {
  const ir::Operation& operation = *placed.operation;
  const ConvolutionShape shape = *shape_convolution(operation);
  const int threads = resources.plan_parts(convolution_work(shape) * resources.target.costs.multiply);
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
    return fmt::format("{} of {} and {}", call.name(), to_string(operation.inputs[0]),
                       to_string(operation.inputs[1]));
  };
  choose_kernel({title, call.key(), shape.multiplications(), prepare, time}, resources);
  return std::make_unique<Convolving>(placed, std::move(convolver));
}

}  // namespace weft::cpu
