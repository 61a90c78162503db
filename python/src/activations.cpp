// The activation functions.
#include "weft/nn/activations.hpp"
#include "layer.hpp"

namespace weft::python {

void bind_activations(nb::module_& scope) {
  def(scope, "relu", F::relu, "input"_a, "max(input, 0).");
  def(scope, "sigmoid", F::sigmoid, "input"_a, "1 / (1 + exp(-input)).");
  def(
      scope, "gelu", [](const Tensor& x, const std::string& form) { return F::gelu(x, {form}); }, "input"_a,
      "approximate"_a = "none",
      "The input times its normal distribution function, or that function's 'tanh' form.");
  def(
      scope, "softplus", [](const Tensor& x, double beta) { return F::softplus(x, {beta}); }, "input"_a,
      "beta"_a = 1.0, "log(1 + exp(beta * input)) / beta, without overflow.");
  def(
      scope, "softmax", [](const Tensor& x, const Axes& axis) { return F::softmax(x, {axis}); }, "input"_a,
      "axis"_a = -1, "exp(input), scaled to add up to 1 over an axis, or over several together.");
  def(
      scope, "log_softmax", [](const Tensor& x, const Axes& axis) { return F::log_softmax(x, {axis}); },
      "input"_a, "axis"_a = -1, "The logarithm of softmax, without underflow.");
  def(
      scope, "leaky_relu",
      [](const Tensor& input, double negative_slope) { return F::leaky_relu(input, {negative_slope}); },
      "input"_a, "negative_slope"_a = 0.01, "The input, times the slope where it is negative.");
  def(
      scope, "elu", [](const Tensor& input, double alpha) { return F::elu(input, {alpha}); }, "input"_a,
      "alpha"_a = 1.0, "The input, or alpha * (exp(input) - 1) where it is negative.");
  def(
      scope, "celu", [](const Tensor& input, double alpha) { return F::celu(input, {alpha}); }, "input"_a,
      "alpha"_a = 1.0, "The input, or alpha * (exp(input / alpha) - 1) where it is negative.");
  def(scope, "selu", F::selu, "input"_a, "An elu, scaled so that it keeps a mean of 0 and a variance of 1.");
  def(scope, "silu", F::silu, "input"_a, "input * sigmoid(input).");
  def(scope, "mish", F::mish, "input"_a, "input * tanh(softplus(input)).");
  def(scope, "logsigmoid", F::logsigmoid, "input"_a, "log(sigmoid(input)), without underflow.");
  def(scope, "softsign", F::softsign, "input"_a, "input / (1 + abs(input)).");
  def(scope, "tanhshrink", F::tanhshrink, "input"_a, "input - tanh(input).");
  def(
      scope, "hardtanh",
      [](const Tensor& input, double min_val, double max_val) {
        return F::hardtanh(input, {min_val, max_val});
      },
      "input"_a, "min_val"_a = -1.0, "max_val"_a = 1.0, "The input, limited to [min_val, max_val].");
  def(scope, "relu6", F::relu6, "input"_a, "The input, limited to [0, 6].");
  def(scope, "hardsigmoid", F::hardsigmoid, "input"_a, "relu6(input + 3) / 6.");
  def(scope, "hardswish", F::hardswish, "input"_a, "input * hardsigmoid(input).");
  def(
      scope, "hardshrink", [](const Tensor& input, double lambd) { return F::hardshrink(input, {lambd}); },
      "input"_a, "lambd"_a = 0.5, "Zero where abs(input) <= lambd, and the input elsewhere.");
  def(
      scope, "softshrink", [](const Tensor& input, double lambd) { return F::softshrink(input, {lambd}); },
      "input"_a, "lambd"_a = 0.5, "Moves the input towards zero by at most lambd.");
  def(
      scope, "glu", [](const Tensor& input, int64_t axis) { return F::glu(input, {axis}); }, "input"_a,
      "axis"_a = -1, "The first half along an axis, times the sigmoid of the second.");
  def(
      scope, "softmin", [](const Tensor& input, int64_t axis) { return F::softmin(input, {axis}); },
      "input"_a, "axis"_a = -1, "softmax(-input).");
  def(scope, "prelu", F::prelu, "input"_a, "weight"_a,
      "The input, times one slope or one for each channel where it is negative.");
}

}  // namespace weft::python
