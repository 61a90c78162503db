// The loss functions.
#include "weft/nn/losses.hpp"
#include "layer.hpp"

namespace weft::python {

void bind_losses(nb::module_& scope) {
  def(
      scope, "mse_loss",
      [](const Tensor& x, const Tensor& target, const std::string& reduction) {
        return F::mse_loss(x, target, {reduction});
      },
      "input"_a, "target"_a, nb::kw_only(), "reduction"_a = "mean",
      "The squared difference of two tensors of one shape.");
  def(
      scope, "cross_entropy",
      [](const Tensor& x, const Tensor& target, const OptionalTensor& weight, int64_t ignored,
         const std::string& reduction, double smoothing) {
        return F::cross_entropy(x, target, {or_none(weight), ignored, reduction, smoothing});
      },
      "input"_a, "target"_a, "weight"_a = nb::none(), nb::kw_only(), "ignore_index"_a = -100,
      "reduction"_a = "mean", "label_smoothing"_a = 0.0,
      "The loss of logits (C,), (N, C) or (N, C, ...) against integer labels or probabilities.");
  def(
      scope, "l1_loss",
      [](const Tensor& input, const Tensor& target, const OptionalTensor& weight,
         const std::string& reduction) { return F::l1_loss(input, target, {or_none(weight), reduction}); },
      "input"_a, "target"_a, nb::kw_only(), "weight"_a = nb::none(), "reduction"_a = "mean",
      "The absolute difference. With weights, the mean divides by their sum.");
  def(
      scope, "huber_loss",
      [](const Tensor& input, const Tensor& target, const std::string& reduction, double delta,
         const OptionalTensor& weight) {
        return F::huber_loss(input, target, {reduction, delta, or_none(weight)});
      },
      "input"_a, "target"_a, "reduction"_a = "mean", "delta"_a = 1.0, "weight"_a = nb::none(),
      "Half the squared difference up to delta, and a line beyond it.");
  def(
      scope, "smooth_l1_loss",
      [](const Tensor& input, const Tensor& target, const std::string& reduction, double beta) {
        return F::smooth_l1_loss(input, target, {reduction, beta});
      },
      "input"_a, "target"_a, nb::kw_only(), "reduction"_a = "mean", "beta"_a = 1.0,
      "The Huber loss with delta = beta, divided by beta.");
  def(
      scope, "binary_cross_entropy",
      [](const Tensor& input, const Tensor& target, const OptionalTensor& weight,
         const std::string& reduction) {
        return F::binary_cross_entropy(input, target, {or_none(weight), reduction});
      },
      "input"_a, "target"_a, "weight"_a = nb::none(), nb::kw_only(), "reduction"_a = "mean",
      "The cross-entropy of probabilities, whose logarithms are limited to -100.");
  def(
      scope, "binary_cross_entropy_with_logits",
      [](const Tensor& input, const Tensor& target, const OptionalTensor& weight,
         const std::string& reduction, const OptionalTensor& pos_weight) {
        return F::binary_cross_entropy_with_logits(input, target,
                                                   {or_none(weight), reduction, or_none(pos_weight)});
      },
      "input"_a, "target"_a, "weight"_a = nb::none(), nb::kw_only(), "reduction"_a = "mean",
      "pos_weight"_a = nb::none(), "The cross-entropy of sigmoid(input), without overflow.");
  def(
      scope, "nll_loss",
      [](const Tensor& input, const Tensor& target, const OptionalTensor& weight, int64_t ignore_index,
         const std::string& reduction) {
        return F::nll_loss(input, target, {or_none(weight), ignore_index, reduction});
      },
      "input"_a, "target"_a, "weight"_a = nb::none(), nb::kw_only(), "ignore_index"_a = -100,
      "reduction"_a = "mean", "Minus the log-probabilities (C,), (N, C) or (N, C, ...) at integer labels.");
  def(
      scope, "kl_div",
      [](const Tensor& input, const Tensor& target, const std::string& reduction, bool log_target) {
        return F::kl_div(input, target, {reduction, log_target});
      },
      "input"_a, "target"_a, nb::kw_only(), "reduction"_a = "mean", "log_target"_a = false,
      "target * (log(target) - input). The reduction 'batchmean' gives the divergence.");
  def(
      scope, "poisson_nll_loss",
      [](const Tensor& input, const Tensor& target, bool log_input, bool full, double eps,
         const std::string& reduction) {
        return F::poisson_nll_loss(input, target, {log_input, full, eps, reduction});
      },
      "input"_a, "target"_a, "log_input"_a = true, "full"_a = false, nb::kw_only(), "eps"_a = 1e-08,
      "reduction"_a = "mean",
      "Minus the log-likelihood of counts, given their rates or the logarithms of those.");
  def(
      scope, "hinge_embedding_loss",
      [](const Tensor& input, const Tensor& target, double margin, const std::string& reduction) {
        return F::hinge_embedding_loss(input, target, {margin, reduction});
      },
      "input"_a, "target"_a, "margin"_a = 1.0, nb::kw_only(), "reduction"_a = "mean",
      "The input where the target is 1, and max(0, margin - input) where it is -1.");
  def(
      scope, "margin_ranking_loss",
      [](const Tensor& input1, const Tensor& input2, const Tensor& target, double margin,
         const std::string& reduction) {
        return F::margin_ranking_loss(input1, input2, target, {margin, reduction});
      },
      "input1"_a, "input2"_a, "target"_a, "margin"_a = 0.0, nb::kw_only(), "reduction"_a = "mean",
      "max(0, margin - target * (input1 - input2)).");
  def(
      scope, "multi_margin_loss",
      [](const Tensor& input, const Tensor& target, int64_t p, double margin, const OptionalTensor& weight,
         const std::string& reduction) {
        return F::multi_margin_loss(input, target, {p, margin, or_none(weight), reduction});
      },
      "input"_a, "target"_a, "p"_a = 1, "margin"_a = 1.0, "weight"_a = nb::none(), nb::kw_only(),
      "reduction"_a = "mean", "The hinge loss of scores (N, C) against integer labels.");
  def(
      scope, "focal_loss",
      [](const Tensor& input, const Tensor& target, double gamma, const OptionalTensor& weight,
         int64_t ignored, const std::string& reduction) {
        return F::focal_loss(input, target, {gamma, or_none(weight), ignored, reduction});
      },
      "input"_a, "target"_a, "gamma"_a = 2.0, nb::kw_only(), "weight"_a = nb::none(), "ignore_index"_a = -100,
      "reduction"_a = "mean",
      "cross_entropy, with the term of a class of probability p multiplied by (1 - p) ** gamma.");
  def(
      scope, "binary_focal_loss",
      [](const Tensor& input, const Tensor& target, double gamma, std::optional<double> alpha,
         const std::string& reduction) {
        return F::binary_focal_loss(input, target, {gamma, alpha, reduction});
      },
      "input"_a, "target"_a, "gamma"_a = 2.0, nb::kw_only(), "alpha"_a = nb::none(), "reduction"_a = "mean",
      "The focal loss of sigmoid(input). alpha weighs the positive examples, and 1 - alpha the others.");
  def(
      scope, "dice_loss",
      [](const Tensor& input, const Tensor& target, double smooth, const std::string& reduction) {
        return F::dice_loss(input, target, {smooth, reduction});
      },
      "input"_a, "target"_a, "smooth"_a = 1.0, nb::kw_only(), "reduction"_a = "mean",
      "1 - (2 sum(x y) + smooth) / (sum(x x) + sum(y y) + smooth) for each sample of probabilities.");
  def(
      scope, "ctc_loss",
      [](const Tensor& log_probs, const Tensor& targets, const Tensor& input_lengths,
         const Tensor& target_lengths, int64_t blank, const std::string& reduction, bool zero_infinity) {
        return F::ctc_loss(log_probs, targets, input_lengths, target_lengths,
                           {blank, reduction, zero_infinity});
      },
      "log_probs"_a, "targets"_a, "input_lengths"_a, "target_lengths"_a, "blank"_a = 0,
      "reduction"_a = "mean", "zero_infinity"_a = false,
      "The connectionist temporal classification loss of log-probabilities (T, N, C), with time first.");
}

}  // namespace weft::python
