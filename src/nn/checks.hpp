// Checks that layers and their functions share. `function` is the user's call, for messages.
#pragma once

#include <string_view>

#include "weft/nn/functional.hpp"
#include "weft/nn/module.hpp"

namespace weft::detail {

/// A layer's input in the type of `weight`, which may be undefined, if it is a half type that loses nothing
/// by that, or `may_be_converted`. Anything else is passed on.
Tensor layer_input(const Tensor& input, const Tensor& weight);
/// Otherwise, outside an Autocast, a layer never converts its input: that would silently change the
/// precision.
void check_layer_type(std::string_view function, const Tensor& input, const Tensor& weight);
/// A bias or the like, which may be left out.
void check_companion(std::string_view function, std::string_view argument, const Tensor& input,
                     const Tensor& value, const Shape& shape);

void check_linear(std::string_view function, const Tensor& input, const Tensor& weight, const Tensor& bias);
void check_layer_norm(std::string_view function, const Tensor& input, const Shape& normalized_shape,
                      const nn::functional::LayerNormOptions& options);
/// The Parameter of that name, which a layer cannot do without.
nn::Parameter required_parameter(const nn::Module& module, std::string_view name);
/// The value of the Parameter of that name, or an undefined Tensor.
Tensor optional_parameter(const nn::Module& module, std::string_view name);

void check_positive(std::string_view function, std::string_view argument, double value);
void check_probability(std::string_view function, std::string_view argument, double value);
void check_gelu(std::string_view function, const nn::functional::GeluOptions& options);

}  // namespace weft::detail
