#include "weft/nn/weight_norm.hpp"

#include "core/check.hpp"
#include "nn/checks.hpp"
#include "ops/arguments.hpp"
#include "weft/ops.hpp"

namespace weft {
namespace {

Tensor slice_norms(const Tensor& v, std::optional<int64_t> axis) {
  detail::check_floating("weight_norm", "the weight", v);
  const Tensor squares = square(astype(v, compute_type(v.dtype())));
  if (!axis) return sqrt(sum(squares));
  const int64_t kept = detail::normalize_axis("weight_norm", *axis, v.shape());
  Shape shape(v.ndim(), 1);
  shape[kept] = v.shape()[kept];
  return reshape(sqrt(sum(reshape(squares, detail::around_axis(v.shape(), kept)), {.axis = {0, 2}})), shape);
}

}  // namespace

Tensor nn::functional::weight_norm(const Tensor& v, const Tensor& g, std::optional<int64_t> axis) {
  const Tensor norms = slice_norms(v, axis);
  if (g.size() != norms.size()) {
    fail<ShapeError>("weight_norm: g must have shape {}, one length for each slice of v, but it has {}.",
                     shape_text(norms.shape()), shape_text(g.shape()));
  }
  return astype(v * (reshape(g, norms.shape()) / norms), v.dtype());
}

nn::Parameter detail::weight_lengths(const nn::Module& layer, const nn::WeightNormOptions& options) {
  const nn::Parameter weight = required_parameter(layer, options.name);
  return nn::Parameter(astype(slice_norms(weight, options.axis), weight.dtype()));
}

TensorDict detail::normalised_weight(const nn::Module& owner, const nn::Module& layer,
                                     const nn::WeightNormOptions& options) {
  return {{options.name, nn::functional::weight_norm(required_parameter(layer, options.name),
                                                     required_parameter(owner, "g"), options.axis)}};
}

}  // namespace weft
