#include "nn/spatial.hpp"

#include <array>

#include "core/check.hpp"
#include "ops/arguments.hpp"

namespace weft::detail {

std::string sizes_text(const nn::Sizes& sizes) {
  return sizes.values.size() == 1 ? std::to_string(sizes.values[0]) : shape_text(sizes.values);
}

Shape per_axis(std::string_view function, std::string_view argument, const nn::Sizes& given, int64_t rank,
               int64_t least) {
  constexpr int64_t most = INT32_MAX;
  const Shape& values = given.values;
  if (values.size() != 1 && std::ssize(values) != rank) {
    fail<ValueError>("{}: {} must be one number, or one for each of {} spatial axes, but it is {}.", function,
                     argument, rank, sizes_text(given));
  }
  for (const int64_t value : values) {
    if (value >= least && value <= most) continue;
    fail<ValueError>("{}: {} must be from {} to {}, but it is {}.", function, argument, least, most,
                     sizes_text(given));
  }
  return values.size() == 1 ? Shape(rank, values[0]) : values;
}

void check_spatial(std::string_view function, const Tensor& input, int64_t rank) {
  constexpr std::array names{"L", "H, W", "D, H, W"};
  const Shape& shape = input.shape();
  if (input.ndim() != rank + 1 && input.ndim() != rank + 2) {
    fail<ShapeError>("{0}: the input must have shape (N, C, {1}) or (C, {1}), but it has {2}.", function,
                     names.at(rank - 1), shape_text(shape));
  }
  if (element_count(std::span(shape).last(rank + 1)) == 0) {
    fail<ShapeError>("{}: only the batch may be empty, but the input has shape {}.", function,
                     shape_text(shape));
  }
  check_floating(function, "the input", input);
}

void check_fits(std::string_view function, const Tensor& input, const Window& window, int64_t padding) {
  if (window.span() <= window.size + padding) return;
  fail<ShapeError>(
      "{}: the kernel spans {} elements, but an axis of the input {} has only {} with its padding. Use a "
      "smaller kernel or more padding.",
      function, window.span(), shape_text(input.shape()), window.size + padding);
}

}  // namespace weft::detail
