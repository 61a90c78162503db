// The losses for rare classes: focal and Dice.
#include "core/check.hpp"
#include "nn/checks.hpp"
#include "nn/loss.hpp"
#include "ops/arguments.hpp"
#include "weft/nn/losses.hpp"
#include "weft/ops.hpp"

namespace weft {

Tensor detail::reduce_terms(const Tensor& terms, Reduction reduction) {
  if (reduction == Reduction::none) return terms;
  return reduction == Reduction::sum ? sum(terms) : mean(terms);
}

namespace nn::functional {
namespace {

/// miss^gamma, whose gradient stays finite where a prediction is certain.
Tensor focus(std::string_view function, const Tensor& miss, double gamma) {
  if (!(gamma >= 0)) fail<ValueError>("{}: gamma must not be negative, but it is {}.", function, gamma);
  return pow(maximum(miss, 1e-30), gamma);
}

Tensor wide_target(std::string_view function, const Tensor& input, const Tensor& target) {
  detail::check_floating(function, "the input", input);
  if (input.shape() != target.shape()) {
    fail<ShapeError>("{}: the input and the target must have one shape, but they have {} and {}.", function,
                     shape_text(input.shape()), shape_text(target.shape()));
  }
  return astype(target, compute_type(input.dtype()));
}

}  // namespace

Tensor focal_loss(const Tensor& input, const Tensor& target, const FocalOptions& options) {
  const detail::Reduction reduction = detail::parse_reduction("focal_loss", options.reduction);
  const detail::ClassLayout layout = detail::class_layout("focal_loss", input, options.weight);
  const Tensor logs =
      log_softmax(astype(input, compute_type(input.dtype())), {.axis = input.ndim() > 1 ? 1 : 0});
  const Tensor focused = focus("focal_loss", -expm1(logs), options.gamma) * logs;
  if (!is_floating(target.dtype()))
    return nll_loss(focused, target, {options.weight, options.ignore_index, options.reduction});
  const Tensor shares = wide_target("focal_loss", input, target);
  Tensor terms = reshape(where(shares == 0, 0, -focused) * shares, layout.view);
  if (options.weight.defined()) terms *= options.weight(all, newaxis);
  return detail::reduce_terms(reshape(sum(terms, {.axis = 1}), layout.row_shape), reduction);
}

Tensor binary_focal_loss(const Tensor& input, const Tensor& target, const BinaryFocalOptions& options) {
  const detail::Reduction reduction = detail::parse_reduction("binary_focal_loss", options.reduction);
  const Tensor y = wide_target("binary_focal_loss", input, target), x = astype(input, y.dtype());
  Tensor terms = focus("binary_focal_loss", y * sigmoid(-x) + (1 - y) * sigmoid(x), options.gamma) *
                 binary_cross_entropy_with_logits(x, y, {.reduction = "none"});
  if (const std::optional<double> alpha = options.alpha) {
    detail::check_probability("binary_focal_loss", "alpha", *alpha);
    terms *= *alpha * y + (1 - *alpha) * (1 - y);
  }
  return detail::reduce_terms(terms, reduction);
}

Tensor dice_loss(const Tensor& input, const Tensor& target, const DiceOptions& options) {
  const detail::Reduction reduction = detail::parse_reduction("dice_loss", options.reduction);
  if (!(options.smooth >= 0))
    fail<ValueError>("dice_loss: smooth must not be negative, but it is {}.", options.smooth);
  const Tensor y = wide_target("dice_loss", input, target), x = astype(input, y.dtype());
  const auto per_sample = [&](const Tensor& values) {
    if (values.ndim() < 2) return sum(values);
    return sum(reshape(values, detail::around_axis(values.shape(), 0))(0), {.axis = 1});
  };
  return detail::reduce_terms(
      1 - (2 * per_sample(x * y) + options.smooth) / (per_sample(x * x + y * y) + options.smooth), reduction);
}

}  // namespace nn::functional
}  // namespace weft
