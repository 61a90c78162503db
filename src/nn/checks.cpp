#include "nn/checks.hpp"

#include <algorithm>

#include "core/check.hpp"
#include "nn/module_state.hpp"
#include "ops/arguments.hpp"
#include "tensor/apply.hpp"
#include "tensor/autocast.hpp"
#include "tensor/narrowing.hpp"

namespace weft::detail {
namespace {

const char* linear_hint(const Shape& shape, int64_t features) {
  if (shape.size() > 2 && element_count(std::span(shape).subspan(1)) == features) {
    return " Put nn::Flatten() before this layer.";
  }
  return shape.size() == 1 && features == 1 ? " Reshape it to (-1, 1) for a column of samples." : "";
}

}  // namespace

void check_companion(std::string_view function, std::string_view argument, const Tensor& input,
                     const Tensor& value, const Shape& shape) {
  if (!value.defined()) return;
  if (value.shape() != shape) {
    fail<ShapeError>("{}: the {} must have shape {}, but it has {}.", function, argument, shape_text(shape),
                     shape_text(value.shape()));
  }
  check_layer_type(function, input, value);
}

Tensor layer_input(const Tensor& input, const Tensor& weight) {
  if (!weight.defined() || !is_floating(weight.dtype()) || autocasts(input.dtype(), weight.dtype()))
    return input;
  const bool widens = is_half(input.dtype()) && weight.dtype() == float32;
  return widens || may_be_converted(input) ? converted(input, weight.dtype()) : input;
}

void check_layer_type(std::string_view function, const Tensor& input, const Tensor& weight) {
  check_floating(function, "the weight", weight);
  if (input.dtype() == weight.dtype() || autocasts(input.dtype(), weight.dtype())) return;
  fail<TypeError>("{0}: the input is {1}, but the weights are {2}. Convert it with astype(x, {2}).", function,
                  to_string(input.dtype()), to_string(weight.dtype()));
}

void check_linear(std::string_view function, const Tensor& input, const Tensor& weight, const Tensor& bias) {
  if (weight.ndim() != 2) {
    fail<ShapeError>("{}: the weight must have shape (out, in), but it has {}.", function,
                     shape_text(weight.shape()));
  }
  const int64_t features = weight.shape()[1];
  if (input.ndim() == 0 || input.shape().back() != features) {
    fail<ShapeError>("{}: the input's last axis must have size {}, but its shape is {}.{}", function,
                     features, shape_text(input.shape()), linear_hint(input.shape(), features));
  }
  check_layer_type(function, input, weight);
  check_companion(function, "bias", input, bias, {weight.shape()[0]});
}

void check_layer_norm(std::string_view function, const Tensor& input, const Shape& normalized_shape,
                      const nn::functional::LayerNormOptions& options) {
  check_floating(function, "the input", input);
  const Shape& shape = input.shape();
  if (normalized_shape.empty() || normalized_shape.size() > shape.size() ||
      !std::equal(normalized_shape.rbegin(), normalized_shape.rend(), shape.rbegin())) {
    fail<ShapeError>("{}: the input's shape must end in {}, but it is {}.", function,
                     shape_text(normalized_shape), shape_text(shape));
  }
  check_companion(function, "weight", input, options.weight, normalized_shape);
  check_companion(function, "bias", input, options.bias, normalized_shape);
}

nn::Parameter required_parameter(const nn::Module& module, std::string_view name) {
  if (std::optional<nn::Parameter> found = module.find_parameter(name)) return *std::move(found);
  fail<ValueError>("{}: it has no Parameter named \"{}\" any more.", module.state().kind, name);
}

Tensor optional_parameter(const nn::Module& module, std::string_view name) {
  const std::optional<nn::Parameter> found = module.find_parameter(name);
  return found ? found->value() : Tensor();
}

void check_positive(std::string_view function, std::string_view argument, double value) {
  if (!(value > 0)) fail<ValueError>("{}: {} must be positive, but it is {}.", function, argument, value);
}

void check_probability(std::string_view function, std::string_view argument, double value) {
  if (value >= 0 && value <= 1) return;
  fail<ValueError>("{}: {} must be between 0 and 1, but it is {}.", function, argument, value);
}

void check_gelu(std::string_view function, const nn::functional::GeluOptions& options) {
  if (options.approximate == "none" || options.approximate == "tanh") return;
  fail<ValueError>(R"({}: approximate must be "none" or "tanh", but it is "{}".)", function,
                   options.approximate);
}

}  // namespace weft::detail
