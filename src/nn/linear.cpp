#include <cmath>

#include "core/check.hpp"
#include "nn/checks.hpp"
#include "nn/layer_name.hpp"
#include "tensor/apply.hpp"
#include "tensor/autocast.hpp"
#include "weft/nn/layers.hpp"
#include "weft/random.hpp"

namespace weft::nn {
namespace {

using ir::Expr;

Tensor product_plus_bias(std::string_view function, const Tensor& input, const Tensor& weight,
                         const Tensor& bias) {
  Shape shape = input.shape();
  shape.pop_back();
  const Shape rows{element_count(shape), weight.shape()[1]};
  shape.push_back(weight.shape()[0]);

  detail::TensorNest nest(function);
  const Expr n = nest.loop(rows[0]), j = nest.loop(shape.back()), k = nest.loop(rows[1]);
  const Expr x = nest.at(input, {n, k}, {.view = rows});
  const Expr product = nest.reduce(ir::Op::add, {k}, x * nest.at(weight, {j, k}));
  return nest.run({n, j}, bias.defined() ? product + nest.at(bias, {j}) : product, {input.dtype(), shape});
}

Tensor affine(std::string_view function, const Tensor& given, const Tensor& weight, const Tensor& bias) {
  const Tensor input = detail::layer_input(given, weight);
  detail::check_linear(function, input, weight, bias);
  const auto lowered = [&](const Tensor& x) { return detail::lowered(x, weight.shape()[1]); };
  return product_plus_bias(function, lowered(input), lowered(weight), lowered(bias));
}

}  // namespace

Tensor functional::linear(const Tensor& input, const Tensor& weight, const Tensor& bias) {
  return affine("linear", input, weight, bias);
}

Linear::Linear(int64_t in_features, int64_t out_features, const LinearOptions& options)
    : Layer("Linear", fmt::format("in_features={}, out_features={}, bias={}", in_features, out_features,
                                  options.bias)) {
  if (in_features < 0 || out_features < 0) {
    fail<ValueError>("Linear: the sizes must not be negative, but they are {} and {}.", in_features,
                     out_features);
  }
  const double bound = 1 / std::sqrt(std::max<double>(1, static_cast<double>(in_features)));
  const random::UniformOptions range{-bound, bound, options.dtype, options.device};
  add("weight", Parameter(random::uniform({out_features, in_features}, range)));
  if (options.bias) add("bias", Parameter(random::uniform({out_features}, range)));
}

Parameter Linear::weight() const { return detail::required_parameter(*this, "weight"); }

Tensor Linear::operator()(const Tensor& input) const {
  const detail::InLayer layer_name(*this);
  const std::optional<Parameter> offset = bias();
  return affine("Linear", input, weight(), offset ? offset->value() : Tensor());
}

}  // namespace weft::nn
