// Along each axis a point has one, two or four neighbours. The result adds up all their combinations.
#include "core/check.hpp"
#include "nn/spatial.hpp"
#include "ops/arguments.hpp"
#include "weft/grad.hpp"
#include "weft/nn/patches.hpp"
#include "weft/ops.hpp"

namespace weft::nn::functional {
namespace {

struct Neighbour {
  Tensor position, weight, is_inside;
};

/// Brings a place, in pixels, back into the axis. On the border it has no gradient.
Tensor padded_place(Tensor place, double size, const GridSampleOptions& options) {
  if (options.padding_mode == "zeros") return place;
  if (options.padding_mode == "reflection" && size > 1) {
    const double low = options.align_corners ? 0 : -0.5, span = options.align_corners ? size - 1 : size;
    const Tensor phase = abs(place - low) % (2 * span);
    place = low + where(phase < span, phase, 2 * span - phase);
  }
  return where(place <= 0, 0, where(place >= size - 1, size - 1, place));
}

/// The weight of a pixel at that distance, in cubic convolution with the coefficient -0.75.
Tensor cubic_weight(const Tensor& distance, bool is_adjacent) {
  constexpr double a = -0.75;
  if (is_adjacent) return ((a + 2) * distance - (a + 3)) * distance * distance + 1;
  return ((a * distance - 5 * a) * distance + 8 * a) * distance - 4 * a;
}

std::vector<Neighbour> neighbours_along(const Tensor& coordinate, int64_t length,
                                        const GridSampleOptions& options) {
  const auto size = static_cast<double>(length);
  const auto at = [&](const Tensor& pixel, const Tensor& weight) -> Neighbour {
    const Tensor is_inside = logical_and(pixel >= 0, pixel <= size - 1);
    return {astype(where(is_inside, pixel, 0), int64), weight, is_inside};
  };
  Tensor place =
      options.align_corners ? (coordinate + 1) / 2 * (size - 1) : ((coordinate + 1) * size - 1) / 2;
  if (options.mode != "bicubic") place = padded_place(place, size, options);
  if (options.mode == "nearest") return {at(round(place), ones_like(place))};
  const Tensor below = stop_gradient(floor(place)), past = place - below;
  if (options.mode == "bilinear") return {at(below, 1 - past), at(below + 1, past)};
  std::vector<Neighbour> found;
  for (int step = -1; step <= 2; ++step) {
    found.push_back(at(padded_place(below + step, size, options),
                       cubic_weight(step <= 0 ? past - step : step - past, step == 0 || step == 1)));
  }
  return found;
}

void check_sampling(const Tensor& input, const Tensor& grid, const GridSampleOptions& options) {
  const int64_t rank = input.ndim() - 2;
  if ((rank != 2 && rank != 3) || grid.ndim() != input.ndim() || grid.shape()[0] != input.shape()[0] ||
      grid.shape().back() != rank) {
    fail<ShapeError>(
        "grid_sample: the input and the grid must have shapes (N, C, H, W) and (N, H', W', 2), or (N, C, D, "
        "H, W) and (N, D', H', W', 3), but they have {} and {}.",
        shape_text(input.shape()), shape_text(grid.shape()));
  }
  detail::check_spatial("grid_sample", input, rank);
  detail::check_floating("grid_sample", "the grid", grid);
  if (options.mode != "bilinear" && options.mode != "nearest" && (options.mode != "bicubic" || rank != 2)) {
    fail<ValueError>(
        R"(grid_sample: mode must be "bilinear", "nearest" or, for images, "bicubic", but it is "{}".)",
        options.mode);
  }
  if (options.padding_mode != "zeros" && options.padding_mode != "border" &&
      options.padding_mode != "reflection") {
    fail<ValueError>(
        R"(grid_sample: padding_mode must be "zeros", "border" or "reflection", but it is "{}".)",
        options.padding_mode);
  }
}

}  // namespace

Tensor grid_sample(const Tensor& input, const Tensor& grid, const GridSampleOptions& options) {
  check_sampling(input, grid, options);
  const int64_t rank = input.ndim() - 2, batch = input.shape()[0], channels = input.shape()[1];
  Shape shape{batch, channels};
  shape.insert(shape.end(), grid.shape().begin() + 1, grid.shape().end() - 1);
  const DType dtype = compute_type(input.dtype());
  const Tensor points = reshape(astype(grid, promote(grid.dtype(), dtype)),
                                {batch, 1, element_count(std::span(shape).subspan(2)), rank});

  std::vector<Neighbour> corners;
  for (int64_t axis = 0; axis < rank; ++axis) {
    const int64_t length = input.shape()[2 + axis];
    const std::vector<Neighbour> along = neighbours_along(points(ellipsis, rank - 1 - axis), length, options);
    std::vector<Neighbour> joined;
    for (const Neighbour& a : corners) {
      for (const Neighbour& b : along)
        joined.push_back(
            {a.position * length + b.position, a.weight * b.weight, logical_and(a.is_inside, b.is_inside)});
    }
    corners = axis == 0 ? along : joined;
  }
  const Tensor pixels = reshape(input, {batch, channels, element_count(std::span(input.shape()).subspan(2))});
  Tensor total;
  for (const auto& [position, weight, is_inside] : corners) {
    const Tensor term =
        where(is_inside, astype(take_along_axis(pixels, position), dtype) * astype(weight, dtype), 0);
    total = total.defined() ? total + term : term;
  }
  return reshape(astype(total, input.dtype()), shape);
}

}  // namespace weft::nn::functional
