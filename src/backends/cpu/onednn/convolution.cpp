// A few samples at a time are put in the layout that the library wants, convolved, and put back.
#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "backends/cpu/onednn/kernels.hpp"
#include "backends/cpu/onednn/primitive.hpp"
#include "backends/cpu/run/threads.hpp"

namespace weft::cpu::onednn {
namespace {

using Axis = ConvolutionShape::Axis;

constexpr int64_t least_pieces = 8;

// A divisor of the batch that leaves enough pieces for threads, or 0. Each piece of a weight's gradient needs
// a sum of its own, so those are as large as they can be.
int64_t samples_in_piece(const ConvolutionShape& shape) {
  constexpr int64_t enough_positions = 400, most_sums = 32;
  const bool sums = shape.result == ConvolutionShape::Result::weight;
  int64_t best = 0;
  for (int64_t samples = 1; samples <= shape.batch / least_pieces; ++samples) {
    if (shape.batch % samples != 0) continue;
    best = samples;
    if (!sums && samples * shape.all(&Axis::count) >= enough_positions) break;
  }
  return sums && best * most_sums < shape.batch ? 0 : best;
}

class LibraryConvolver final : public Convolver {
 public:
  LibraryConvolver(const ConvolutionShape& shape, int64_t samples, int threads)
      : shape_(shape),
        sums_(shape.result == ConvolutionShape::Result::weight),
        pieces_(shape.batch / samples),
        parts_(static_cast<int>(std::min<int64_t>(threads, pieces_))) {
    const auto array = [&](DType dtype, Shape extents, int64_t Axis::* extent) {
      for (const Axis& axis : shape.windows) extents.push_back(axis.*extent);
      return Array{.plain = strided_layout(dtype, extents, row_major_strides(extents)),
                   .any = any_layout(dtype, extents),
                   .bytes = element_count(extents) * itemsize(dtype)};
    };
    const Array input = array(shape.dtype, {samples, shape.groups * shape.inputs}, &Axis::size);
    const Array output = array(shape.dtype, {samples, shape.groups * shape.outputs}, &Axis::count);
    const Array weight =
        array(sums_ ? float32 : shape.dtype, {shape.groups, shape.outputs, shape.inputs}, &Axis::taps);
    primitive_ = Primitive::convolution(shape, input.any, weight.any, output.any);
    if (sums_) {
      arrays_ = {as(source, input), as(destination_gradient, output), as(weights_gradient, weight)};
    } else if (shape.result == ConvolutionShape::Result::input) {
      arrays_ = {as(destination_gradient, output), as(weights, weight), as(source_gradient, input)};
    } else {
      arrays_ = {as(source, input), as(weights, weight), as(destination, output)};
    }
  }

  /// False if the library cannot run it.
  bool prepare() {
    if (!primitive_) return false;
    int64_t scratch_bytes = primitive_->scratch_bytes();
    for (Array& array : arrays_) {
      const Layout wanted = primitive_->layout(array.role);
      if (same_layout(wanted, array.plain)) continue;
      array.reorder = &array == &arrays_[2] ? Primitive::reorder(wanted, array.plain)
                                            : Primitive::reorder(array.plain, wanted);
      if (!array.reorder) return false;
      scratch_bytes = std::max(scratch_bytes, array.reorder->scratch_bytes());
      int64_t& used = &array == &arrays_[1] && !sums_ ? shared_bytes_ : scratch_at_;
      array.offset = used;
      used += bytes_of(wanted);
    }
    own_bytes_ = scratch_at_ + scratch_bytes;
    if (sums_) shared_bytes_ = pieces_ * arrays_[2].bytes;
    return true;
  }

  void run(const std::byte* first, const std::byte* second, std::byte* result) const override {
    std::byte* shared = scratch_memory(Scratch::shared, shared_bytes_);
    if (!sums_) second = arranged(arrays_[1], second, shared, scratch_memory(Scratch::own, own_bytes_));
    run_parts(parts_, [&](int part) {
      std::byte* own = scratch_memory(Scratch::own, own_bytes_);
      const auto& [a, b, c] = arrays_;
      for (int64_t i = part_start(pieces_, parts_, part); i < part_start(pieces_, parts_, part + 1); ++i) {
        std::byte* to = (sums_ ? shared : result) + i * c.bytes;
        primitive_->run({{a.role, arranged(a, first + i * a.bytes, own, own)},
                         {b.role, sums_ ? arranged(b, second + i * b.bytes, own, own) : second},
                         {c.role, c.reorder ? own + c.offset : to}},
                        own + scratch_at_);
        if (c.reorder) c.reorder->run({{source, own + c.offset}, {destination, to}}, own + scratch_at_);
      }
    });
    if (sums_) add_up(shared, pieces_, shape_.weights(), shape_.dtype, result, parts_);
  }

  std::string describe() const override {
    return fmt::format("oneDNN's {}, {} sample(s) at a time, {} thread(s)", primitive_->name(),
                       shape_.batch / pieces_, parts_);
  }

 private:
  struct Array {
    Role role{};
    Layout plain, any;
    int64_t bytes = 0;  // of a piece
    std::optional<Primitive> reorder;
    int64_t offset = 0;  // of the copy that `reorder` makes or reads
  };

  static Array as(Role role, Array array) {
    array.role = role;
    return array;
  }

  const std::byte* arranged(const Array& array, const std::byte* plain, std::byte* copies,
                            std::byte* own) const {
    if (!array.reorder) return plain;
    array.reorder->run({{source, plain}, {destination, copies + array.offset}}, own + scratch_at_);
    return copies + array.offset;
  }

  ConvolutionShape shape_;
  bool sums_;
  int64_t pieces_;
  int parts_;
  std::optional<Primitive> primitive_;
  std::array<Array, 3> arrays_;  // the inputs and the result
  int64_t shared_bytes_ = 0, scratch_at_ = 0, own_bytes_ = 0;
};

}  // namespace

ConvolverPtr convolve(const ConvolutionShape& shape, int threads) {
  const int64_t samples = samples_in_piece(shape);
  if (samples == 0 || shape.dtype == float64) return nullptr;
  auto convolver = std::make_unique<LibraryConvolver>(shape, samples, threads);
  return convolver->prepare() ? std::move(convolver) : nullptr;
}

}  // namespace weft::cpu::onednn
