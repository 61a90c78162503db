#include "weft/nn/activations.hpp"

#include <numbers>

#include "core/check.hpp"
#include "nn/checks.hpp"
#include "nn/softmax.hpp"
#include "ops/arguments.hpp"
#include "ops/elementwise.hpp"
#include "tensor/autocast.hpp"
#include "weft/creation.hpp"
#include "weft/elementwise.hpp"
#include "weft/indexing.hpp"
#include "weft/manipulation.hpp"

namespace weft::nn::functional {

using detail::elementwise;
using detail::log1p_exp;
using detail::primitive;
using detail::Takes;
using ir::Expr;
using ir::Op;

namespace {

constexpr auto leaky = [](Expr x, Expr slope) { return select(x > 0.0, x, x * slope); };
constexpr auto limited = [](Expr x, Expr low, Expr high) {
  return select(x <= low, low, select(x >= high, high, x));
};
constexpr auto ramp = [](Expr x) { return select(x <= -3.0, 0.0, select(x >= 3.0, 1.0, x / 6.0 + 0.5)); };
constexpr auto exponential_unit = [](Expr x, Expr above, Expr below, Expr rate) {
  return select(x > 0.0, x * above, below * ir::apply(Op::expm1, x * rate));
};

}  // namespace

Tensor relu(const Tensor& input) {
  if (is_integer(input.dtype())) return maximum(input, 0);
  return elementwise("relu", Takes::reals, primitive<Op::relu>, input);
}

Tensor sigmoid(const Tensor& input) {
  return elementwise("sigmoid", Takes::reals, primitive<Op::sigmoid>, input);
}

Tensor gelu(const Tensor& input, const GeluOptions& options) {
  detail::check_gelu("gelu", options);
  if (options.approximate == "none") return elementwise("gelu", Takes::reals, primitive<Op::gelu>, input);
  // (1 + tanh(u)) / 2 is sigmoid(2u), which does not cancel for negative u.
  const auto formula = [](Expr x) {
    constexpr double slope = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
    return x * ir::apply(Op::sigmoid, x * (slope + slope * 0.044715 * (x * x)));
  };
  return elementwise("gelu", Takes::reals, formula, input);
}

Tensor softplus(const Tensor& input, const SoftplusOptions& options) {
  if (options.beta == 0) fail<ValueError>("softplus: beta must not be 0.");
  const auto formula = [](Expr x, Expr beta) { return log1p_exp(x * beta) / beta; };
  return elementwise("softplus", Takes::reals, formula, input, options.beta);
}

Tensor leaky_relu(const Tensor& input, const LeakyReluOptions& options) {
  return elementwise("leaky_relu", Takes::reals, leaky, input, options.negative_slope);
}

Tensor prelu(const Tensor& input, const Tensor& weight) {
  const Tensor x = detail::layer_input(input, weight);
  detail::check_layer_type("prelu", x, weight);
  const int64_t channels = input.ndim() > 1 ? input.shape()[1] : 1;
  if (weight.ndim() > 1 || (weight.size() != 1 && weight.size() != channels)) {
    fail<ShapeError>(
        "prelu: for an input of shape {}, the weight must have shape (1,) or ({},), but it has {}.",
        shape_text(input.shape()), channels, shape_text(weight.shape()));
  }
  Shape shape(input.ndim(), 1);
  if (input.ndim() > 1) shape[1] = weight.size();
  return elementwise("prelu", Takes::reals, leaky, x, reshape(detail::autocast_to(weight, x.dtype()), shape));
}

Tensor elu(const Tensor& input, const EluOptions& options) {
  return elementwise("elu", Takes::reals, exponential_unit, input, 1.0, options.alpha, 1.0);
}

Tensor celu(const Tensor& input, const EluOptions& options) {
  if (options.alpha == 0) fail<ValueError>("celu: alpha must not be 0.");
  return elementwise("celu", Takes::reals, exponential_unit, input, 1.0, options.alpha, 1 / options.alpha);
}

Tensor selu(const Tensor& input) {
  constexpr double scale = 1.0507009873554805, alpha = 1.6732632423543772;
  return elementwise("selu", Takes::reals, exponential_unit, input, scale, scale * alpha, 1.0);
}

Tensor silu(const Tensor& input) {
  return elementwise("silu", Takes::reals, [](Expr x) { return x * ir::apply(Op::sigmoid, x); }, input);
}

Tensor mish(const Tensor& input) {
  return elementwise(
      "mish", Takes::reals, [](Expr x) { return x * ir::apply(Op::tanh, log1p_exp(x)); }, input);
}

Tensor logsigmoid(const Tensor& input) {
  return elementwise("logsigmoid", Takes::reals, [](Expr x) { return -log1p_exp(-x); }, input);
}

Tensor softsign(const Tensor& input) {
  return elementwise(
      "softsign", Takes::reals, [](Expr x) { return x / (1.0 + ir::apply(Op::abs, x)); }, input);
}

Tensor tanhshrink(const Tensor& input) {
  return elementwise("tanhshrink", Takes::reals, [](Expr x) { return x - ir::apply(Op::tanh, x); }, input);
}

Tensor hardtanh(const Tensor& input, const HardtanhOptions& options) {
  if (!(options.min_val <= options.max_val)) {
    fail<ValueError>("hardtanh: min_val must not exceed max_val, but they are {} and {}.", options.min_val,
                     options.max_val);
  }
  return elementwise("hardtanh", Takes::reals, limited, input, options.min_val, options.max_val);
}

Tensor relu6(const Tensor& input) { return elementwise("relu6", Takes::reals, limited, input, 0.0, 6.0); }

Tensor hardsigmoid(const Tensor& input) { return elementwise("hardsigmoid", Takes::reals, ramp, input); }

Tensor hardswish(const Tensor& input) {
  return elementwise(
      "hardswish", Takes::reals, [](Expr x) { return ir::apply(Op::scale, ramp(x), x); }, input);
}

Tensor hardshrink(const Tensor& input, const ShrinkOptions& options) {
  const auto formula = [](Expr x, Expr width) { return select(ir::apply(Op::abs, x) <= width, 0.0, x); };
  return elementwise("hardshrink", Takes::reals, formula, input, options.lambd);
}

Tensor softshrink(const Tensor& input, const ShrinkOptions& options) {
  if (!(options.lambd >= 0))
    fail<ValueError>("softshrink: lambd must not be negative, but it is {}.", options.lambd);
  const auto formula = [](Expr x, Expr width) {
    return select(ir::apply(Op::abs, x) <= width, 0.0, x - select(x > 0.0, width, -width));
  };
  return elementwise("softshrink", Takes::reals, formula, input, options.lambd);
}

Tensor glu(const Tensor& input, const LastAxisOptions& options) {
  const int64_t axis = detail::normalize_axis("glu", options.axis, input.shape());
  const int64_t size = input.shape()[axis];
  if (size % 2 != 0) {
    fail<ShapeError>("glu: axis {} must have an even size, but the shape is {}.", options.axis,
                     shape_text(input.shape()));
  }
  const auto half = [&](int64_t start) {
    std::vector<Index> indices(axis, all);
    indices.emplace_back(slice(start, start + size / 2));
    return subscript(input, indices);
  };
  const auto formula = [](Expr x, Expr gate) { return x * ir::apply(Op::sigmoid, gate); };
  return elementwise("glu", Takes::reals, formula, half(0), half(size / 2));
}

Tensor softmin(const Tensor& input, const LastAxisOptions& options) {
  detail::check_floating("softmin", "the input", input);
  return softmax(-input, {options.axis});
}

}  // namespace weft::nn::functional

namespace weft {

std::string detail::describe(std::initializer_list<std::pair<const char*, double>> options) {
  std::string text;
  for (const auto& [name, value] : options)
    text += fmt::format("{}{}={}", text.empty() ? "" : ", ", name, value);
  return text;
}

nn::PReLU::PReLU(const PReLUOptions& options)
    : Layer("PReLU", fmt::format("num_parameters={}", options.num_parameters)) {
  detail::check_positive("PReLU", "num_parameters", static_cast<double>(options.num_parameters));
  add("weight", Parameter(full({options.num_parameters}, options.init, {options.dtype, options.device})));
}

nn::Parameter nn::PReLU::weight() const { return detail::required_parameter(*this, "weight"); }

}  // namespace weft
