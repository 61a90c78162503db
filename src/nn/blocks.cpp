// fold and unfold.
#include <array>

#include "core/check.hpp"
#include "nn/spatial.hpp"
#include "ops/arguments.hpp"
#include "weft/nn/patches.hpp"

namespace weft::nn {
namespace {

std::array<detail::Window, 2> block_windows(std::string_view function, std::span<const int64_t> sizes,
                                            const Sizes& kernel_size,
                                            const functional::FoldOptions& options) {
  const Shape taps = detail::per_axis(function, "kernel_size", kernel_size, 2, 1);
  const Shape dilation = detail::per_axis(function, "dilation", options.dilation, 2, 1);
  const Shape padding = detail::per_axis(function, "padding", options.padding, 2, 0);
  const Shape stride = detail::per_axis(function, "stride", options.stride, 2, 1);
  std::array<detail::Window, 2> windows;
  for (size_t axis = 0; axis < 2; ++axis) {
    detail::Window& window =
        windows[axis] = {sizes[axis], taps[axis], stride[axis], dilation[axis], padding[axis]};
    const int64_t room = window.size + 2 * window.before - window.span();
    if (room < 0) {
      fail<ShapeError>(
          "{}: the kernel spans {} elements, but an axis of the image has only {} with its padding.",
          function, window.span(), window.span() + room);
    }
    window.count = room / window.stride + 1;
  }
  return windows;
}

}  // namespace

Tensor functional::unfold(const Tensor& input, const Sizes& kernel_size, const FoldOptions& options) {
  detail::check_spatial("unfold", input, 2);
  const auto [rows, columns] =
      block_windows("unfold", std::span(input.shape()).last(2), kernel_size, options);
  Shape shape(input.shape().begin(), input.shape().end() - 2);
  const int64_t images = element_count(shape);
  shape.back() = element_count(Shape{shape.back(), rows.taps, columns.taps});
  shape.push_back(element_count(Shape{rows.count, columns.count}));
  detail::check_shape("unfold", shape);

  detail::TensorNest nest("unfold");
  const ir::Exprs at = nest.loops(Shape{images, rows.taps, columns.taps, rows.count, columns.count});
  const ir::Exprs source{at[0], rows.element(at[3], at[1]), columns.element(at[4], at[2])};
  const bool is_padded = rows.before + columns.before > 0;
  return nest.run(at, nest.at(input, source, {Shape{images, rows.size, columns.size}, is_padded}),
                  {input.dtype(), shape});
}

Tensor functional::fold(const Tensor& input, const Sizes& output_size, const Sizes& kernel_size,
                        const FoldOptions& options) {
  detail::check_floating("fold", "the input", input);
  const auto [rows, columns] =
      block_windows("fold", detail::per_axis("fold", "output_size", output_size, 2, 1), kernel_size, options);
  const int64_t taps = rows.taps * columns.taps, blocks = element_count(Shape{rows.count, columns.count});
  Shape shape = input.shape();
  if ((input.ndim() != 2 && input.ndim() != 3) || shape.back() != blocks ||
      shape[shape.size() - 2] % taps != 0) {
    fail<ShapeError>(
        "fold: with these options the input must have shape (N, C * {0}, {1}) or (C * {0}, {1}), but it has "
        "{2}.",
        taps, blocks, shape_text(shape));
  }
  shape.pop_back();
  shape.back() /= taps;
  const int64_t images = element_count(shape);
  shape.insert(shape.end(), {rows.size, columns.size});
  detail::check_shape("fold", shape);

  detail::Fold folding("fold");
  const ir::Expr image = folding.plain_axis(images);
  const auto down = folding.folded_axis(rows), across = folding.folded_axis(columns);
  const Shape view{images, rows.taps, columns.taps, rows.count, columns.count};
  return folding.sum(
      folding.nest.at(input, {image, down.tap, across.tap, down.window, across.window}, {view, true}),
      {input.dtype(), shape});
}

Unfold::Unfold(const Sizes& kernel_size, const functional::FoldOptions& options)
    : Layer("Unfold", "kernel_size=" + detail::sizes_text(kernel_size)),
      kernel_size_(kernel_size),
      options_(options) {}

Fold::Fold(const Sizes& output_size, const Sizes& kernel_size, const functional::FoldOptions& options)
    : Layer("Fold", fmt::format("output_size={}, kernel_size={}", detail::sizes_text(output_size),
                                detail::sizes_text(kernel_size))),
      output_size_(output_size),
      kernel_size_(kernel_size),
      options_(options) {}

}  // namespace weft::nn
