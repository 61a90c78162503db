// Softmax, its relatives and their gradients.
#include <fmt/format.h>

#include <algorithm>

#include "backends/cpu/kernels/row_calls.hpp"
#include "backends/cpu/run/threads.hpp"
#include "backends/cpu/simd/softmax_kernels.hpp"

namespace weft::cpu {
namespace {

// In the view (outer, width, inner), a row runs along the middle axis.
struct SoftmaxShape {
  SoftmaxKind kind;
  int64_t outer, width, inner;
};

SoftmaxKind kernel_kind(const ir::calls::Softmax& call) {
  using Form = ir::calls::Softmax::Form;
  if (call.is_gradient)
    return call.form == Form::logarithm ? SoftmaxKind::logarithm_gradient : SoftmaxKind::gradient;
  switch (call.form) {
    case Form::plain: return SoftmaxKind::plain;
    case Form::masked: return SoftmaxKind::masked;
    case Form::logarithm: return SoftmaxKind::logarithm;
    case Form::weighted: break;
  }
  return SoftmaxKind::weighted;
}

std::optional<SoftmaxShape> shape_softmax(const ir::Operation& operation) {
  // With fewer, the interpreter does better by putting other rows on the lanes.
  constexpr int64_t least_lanes = 8;
  const auto* call = operation.call_to<ir::calls::Softmax>();
  if (call == nullptr || softmax_kernel() == nullptr) return std::nullopt;
  const int64_t first = call->first_axis, count = call->axes;
  const std::span sizes(operation.outputs[0].shape);
  const SoftmaxShape shape{kernel_kind(*call), element_count(sizes.first(first)),
                           element_count(sizes.subspan(first, count)),
                           element_count(sizes.subspan(first + count))};
  if ((shape.inner == 1 ? shape.width : shape.inner) < least_lanes) return std::nullopt;
  return shape;
}

class Softmax final : public Divided {
 public:
  Softmax(const PlacedNest& placed, double cycles, Resources& resources)
      : Divided(resources),
        name_(placed.operation->call()->name()),
        shape_(*shape_softmax(*placed.operation)),
        first_(placed.inputs.front()),
        second_(placed.inputs.back()),
        result_(placed.outputs[0]),
        block_rows_(placed.split.step) {
    const int wanted = resources.plan_parts(cycles, placed.split.most_parts);
    // Bands stay in the cache between their passes if they can, but memory is only quick in long runs.
    constexpr int64_t least_band = 512, vector = 16;
    const int64_t cached_elements = resources.target.cache(0.25) / itemsize(float32);
    const int64_t band = std::clamp(cached_elements / shape_.width, least_band, SoftmaxBlock::most_columns);
    const int64_t bands = round_up(ceil_div(shape_.inner, band), shape_.outer < wanted ? wanted : 1);
    band_ = std::min(shape_.inner, round_up(ceil_div(shape_.inner, bands), vector));
    bands_ = ceil_div(shape_.inner, band_);
    set_parts(block_rows_ > 0 ? ceil_div(shape_.outer, block_rows_) : std::min<int64_t>(wanted, pieces()));
  }

  void run_part(Table table, int64_t part) const override {
    const auto start = [&](int64_t i) {
      return block_rows_ > 0 ? std::min(i * block_rows_ * bands_, pieces())
                             : part_start(pieces(), parts(), i);
    };
    const auto [kind, outer, width, inner] = shape_;
    const int64_t last = start(part + 1);
    for (int64_t piece = start(part); piece < last; piece = inner == 1 ? last : piece + 1) {
      const int64_t row = piece / bands_, column = piece % bands_ * band_;
      const int64_t at = row * width * inner + column;
      kernel_(
          {.kind = kind,
           .first = first_.as<float>(table) + at,
           .second = second_.as<float>(table) + (kind == SoftmaxKind::weighted ? row * inner + column : at),
           .result = result_.as<float>(table) + at,
           .rows = inner == 1 ? last - piece : std::min(band_, inner - column),
           .width = width,
           .step = inner});
    }
  }

  std::string describe() const override {
    return block_rows_ > 0 ? name_ : fmt::format("{}: {} thread(s)", name_, parts());
  }

 private:
  int64_t pieces() const { return shape_.outer * bands_; }

  std::string name_;
  SoftmaxShape shape_;
  SoftmaxKernel kernel_ = softmax_kernel();
  Operand first_, second_, result_;
  int64_t block_rows_;  // 0 outside a row chain
  int64_t band_ = 1, bands_ = 1;
};

}  // namespace

std::optional<RowCall> softmax_call(const ir::Operation& operation) {
  const std::optional<SoftmaxShape> shape = shape_softmax(operation);
  if (!shape) return std::nullopt;
  return RowCall{{shape->outer},
                 static_cast<double>(operation.outputs[0].size()) / simd_target().narrow_lanes,
                 &Costs::softmax,
                 [](const PlacedNest& placed, double cycles, Resources& resources) -> DividedPtr {
                   return std::make_unique<Softmax>(placed, cycles, resources);
                 }};
}

}  // namespace weft::cpu
