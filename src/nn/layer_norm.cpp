#include "core/check.hpp"
#include "nn/checks.hpp"
#include "tensor/apply.hpp"
#include "tensor/autocast.hpp"
#include "weft/creation.hpp"
#include "weft/nn/layers.hpp"

namespace weft::nn {
namespace {

using detail::TensorNest;
using ir::Expr;
using ir::Op;

Tensor normalize(std::string_view function, const Tensor& input, const Shape& normalized_shape,
                 const functional::LayerNormOptions& options) {
  detail::check_layer_norm(function, input, normalized_shape, options);
  if (input.size() == 0) return input;
  const int64_t width = element_count(normalized_shape);
  const int64_t rows = input.size() / width;
  const ir::ReadOptions as_rows{.view = Shape{rows, width}};
  const ir::ReadOptions as_row{.view = Shape{width}};
  const Type statistic{compute_type(input.dtype()), {rows}};

  TensorNest first(function);
  Expr n = first.loop(rows), k = first.loop(width);
  const Tensor mean =
      first.run({n}, first.reduce(Op::add, {k}, first.at(input, {n, k}, as_rows)) / width, statistic);

  // A second pass, because the mean square less the squared mean cancels far from zero.
  TensorNest second(function);
  n = second.loop(rows), k = second.loop(width);
  const Expr centred = second.at(input, {n, k}, as_rows) - second.at(mean, {n});
  const Expr variance = second.reduce(Op::add, {k}, centred * centred) / width;
  const Tensor gain = second.run({n}, 1.0 / ir::apply(Op::sqrt, variance + options.eps), statistic);

  TensorNest third(function);
  n = third.loop(rows), k = third.loop(width);
  Expr result = (third.at(input, {n, k}, as_rows) - third.at(mean, {n})) * third.at(gain, {n});
  if (options.weight.defined()) result = result * third.at(options.weight, {k}, as_row);
  if (options.bias.defined()) result = result + third.at(options.bias, {k}, as_row);
  return third.run({n, k}, result, {detail::widened(input.dtype()), input.shape()});
}

Tensor value_of(const std::optional<Parameter>& parameter) {
  return parameter ? parameter->value() : Tensor();
}

}  // namespace

Tensor functional::layer_norm(const Tensor& input, const Shape& normalized_shape,
                              const LayerNormOptions& options) {
  return normalize("layer_norm", input, normalized_shape, options);
}

LayerNorm::LayerNorm(Shape normalized_shape, const LayerNormOptions& options)
    : Layer("LayerNorm", fmt::format("{}, eps={}, elementwise_affine={}", shape_text(normalized_shape),
                                     options.eps, options.elementwise_affine)),
      normalized_shape_(std::move(normalized_shape)),
      eps_(options.eps) {
  if (!options.elementwise_affine) return;
  const CreationOptions where{options.dtype, options.device};
  add("weight", Parameter(ones(normalized_shape_, where)));
  if (options.bias) add("bias", Parameter(zeros(normalized_shape_, where)));
}

Tensor LayerNorm::operator()(const Tensor& input) const {
  return normalize("LayerNorm", input, normalized_shape_, {value_of(weight()), value_of(bias()), eps_});
}

}  // namespace weft::nn
