#include <cmath>

#include "core/check.hpp"
#include "nn/checks.hpp"
#include "ops/arguments.hpp"
#include "weft/nn/embedding.hpp"
#include "weft/ops.hpp"

namespace weft::nn::functional {

Tensor rotary_embedding(const Tensor& input, const RotaryOptions& options) {
  detail::check_floating("rotary_embedding", "the input", input);
  detail::check_positive("rotary_embedding", "base", options.base);
  if (input.ndim() < 2)
    fail<ShapeError>("rotary_embedding: the input must have shape (..., L, E), but it has {}.",
                     shape_text(input.shape()));
  const int64_t width = input.shape().back(), turning = options.features.value_or(width), pairs = turning / 2;
  if (turning <= 0 || turning > width || turning % 2 != 0) {
    fail<ValueError>(
        "rotary_embedding: an even number of the input's {} features must turn, not {}. Give that number as "
        "features.",
        width, turning);
  }
  Shape shape(input.shape().begin(), input.shape().end() - 1);
  const Tensor positions = options.positions.defined() ? options.positions : arange(shape.back());
  if (!detail::broadcasts_to(positions.shape(), shape)) {
    fail<ShapeError>("rotary_embedding: the positions must broadcast to {}, but they have shape {}.",
                     shape_text(shape), shape_text(positions.shape()));
  }
  const DType dtype = compute_type(input.dtype());
  const Tensor rates = pow(options.base, arange(0, pairs, {.dtype = dtype}) / -static_cast<double>(pairs));
  const Tensor angles = astype(positions, dtype)(ellipsis, newaxis) * rates;
  const auto member = [&](int64_t which) {
    return input(ellipsis,
                 options.interleaved ? slice(which, turning, 2) : slice(which * pairs, (which + 1) * pairs));
  };
  const Tensor a = member(0), b = member(1), cosine = cos(angles), sine = sin(angles);
  shape.push_back(turning);
  const Tensor both =
      stack({a * cosine - b * sine, b * cosine + a * sine}, {.axis = options.interleaved ? -1 : -2});
  const Tensor turned = astype(reshape(both, shape), input.dtype());
  return turning == width ? turned : concat({turned, input(ellipsis, slice(turning, width))}, {.axis = -1});
}

}  // namespace weft::nn::functional
