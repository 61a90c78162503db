// Vectors of length 1, and the angles between vectors.
#include <cmath>

#include "nn/checks.hpp"
#include "ops/arguments.hpp"
#include "tensor/apply.hpp"
#include "tensor/autocast.hpp"
#include "tensor/narrowing.hpp"
#include "weft/nn/functional.hpp"
#include "weft/ops.hpp"

namespace weft::nn {
namespace {

Tensor p_norm(const Tensor& x, double p, const Axes& axis) {
  if (std::isinf(p)) return max(abs(x), {.axis = axis, .keepdims = true});
  const SumOptions along{.axis = axis, .keepdims = true};
  if (p == 1) return sum(abs(x), along);
  return p == 2 ? sqrt(sum(square(x), along)) : pow(sum(pow(abs(x), p), along), 1 / p);
}

/// In float32 at least, since float16 holds neither the squares nor eps.
Tensor direction_of(const Tensor& x, const functional::NormalizeOptions& options) {
  const Tensor wide = detail::converted(x, compute_type(x.dtype()));
  return wide / maximum(p_norm(wide, options.p, options.axis), options.eps);
}

}  // namespace

Tensor functional::normalize(const Tensor& input, const NormalizeOptions& options) {
  detail::check_floating("normalize", "the input", input);
  detail::check_positive("normalize", "p", options.p);
  const Axes axes = detail::normalize_axes("normalize", options.axis, input.shape());
  return detail::converted(direction_of(input, {options.p, axes, options.eps}),
                           detail::widened(input.dtype()));
}

Tensor functional::cosine_similarity(const Tensor& x1, const Tensor& x2,
                                     const CosineSimilarityOptions& options) {
  constexpr std::string_view name = "cosine_similarity";
  detail::check_floating(name, "x1", x1);
  detail::check_floating(name, "x2", x2);
  const Shape shape = detail::broadcast_shapes(name, x1.shape(), x2.shape());
  const int64_t axis = detail::normalize_axis(name, options.axis, shape);
  // Only `axis` is broadcast first, so that comparing all pairs finds each length once.
  const auto direction = [&](const Tensor& x) {
    Shape own = x.shape();
    own.insert(own.begin(), shape.size() - own.size(), 1);
    own[axis] = shape[axis];
    return direction_of(broadcast_to(x, own), {.axis = axis, .eps = options.eps});
  };
  Tensors both{x1, x2};
  detail::narrow_batch(both);
  return detail::converted(sum(direction(both[0]) * direction(both[1]), {.axis = axis}),
                           detail::widened(detail::common_type(both)));
}

}  // namespace weft::nn
