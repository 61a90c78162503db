// Layer norm, and RMS norm, which is the same without the mean.
#include <bit>
#include <limits>

#include "core/check.hpp"
#include "nn/checks.hpp"
#include "nn/layer_name.hpp"
#include "nn/module_state.hpp"
#include "nn/softmax.hpp"
#include "ops/standard.hpp"
#include "tensor/autocast.hpp"
#include "tensor/call.hpp"
#include "weft/creation.hpp"
#include "weft/nn/layers.hpp"
#include "weft/nn/normalization.hpp"

namespace weft::nn {
namespace {

using detail::optional_parameter;
using detail::RowNest;
using ir::Expr;

/// Rows with a mean square of 1, and perhaps mean 0. A gradient may make their statistics again at no cost:
/// the compiler shares equal nests.
class StandardRows {
 public:
  StandardRows(Tensor input, int64_t width, double eps, bool centres)
      : input_(std::move(input)), view_{input_.size() / width, width, 1} {
    RowNest first = nest(), second = nest();
    if (centres) mean_ = first.for_rows(row_mean(first, first.element(input_)));
    // A second pass, because the mean square less the squared mean cancels far from zero.
    const Expr centred = less(second, second.element(input_), mean_);
    gain_ = second.for_rows(1.0 / ir::apply(ir::Op::sqrt, row_mean(second, centred * centred) + eps));
  }

  Tensor scaled(const Tensor& weight, const Tensor& bias, DType dtype) const {
    RowNest all = nest();
    const Expr value = weighted(all, standard(all), weight);
    return all.for_elements(bias.defined() ? value + of_column(all, bias) : value, {dtype, input_.shape()});
  }

  /// Two sums that do not wait for each other, where the derived gradient takes four.
  Tensor input_gradient(const Tensor& cotangent, const Tensor& weight) const {
    const auto flow = [&](RowNest& at) { return weighted(at, at.element(cotangent), weight); };
    RowNest first = nest(), second = nest(), all = nest();
    const Tensor drift = mean_.defined() ? first.for_rows(row_mean(first, flow(first))) : Tensor();
    const Tensor overlap = second.for_rows(row_mean(second, flow(second) * standard(second)));
    return all.for_elements((less(all, flow(all), drift) - standard(all) * all.row(overlap)) * all.row(gain_),
                            detail::type_of(input_));
  }

  Tensor parameter_gradient(const Tensor& cotangent, const Tensor& parameter, bool is_weight) const {
    RowNest all = nest();
    const Expr term = is_weight ? all.element(cotangent) * standard(all) : all.element(cotangent);
    return all.run({all.column}, all.reduce(ir::Op::add, {all.outer}, term), detail::type_of(parameter));
  }

 private:
  RowNest nest() const { return {"layer_norm", view_}; }
  Expr row_mean(RowNest& at, Expr term) const { return at.row_sum(term) / view_[1]; }
  static Expr less(RowNest& at, Expr value, const Tensor& rows) {
    return rows.defined() ? value - at.row(rows) : value;
  }
  Expr standard(RowNest& at) const { return less(at, at.element(input_), mean_) * at.row(gain_); }
  Expr of_column(RowNest& at, const Tensor& x) const {
    return at.at(x, {at.column}, {.view = Shape{view_[1]}});
  }
  Expr weighted(RowNest& at, Expr value, const Tensor& weight) const {
    return weight.defined() ? value * of_column(at, weight) : value;
  }

  Tensor input_;
  Shape view_;
  Tensor mean_, gain_;
};

Tensor by_layer(std::string_view function, const Tensor& given, const Shape& normalized_shape,
                const functional::LayerNormOptions& options, bool centres = true) {
  Tensor input = detail::layer_input(given, options.weight.defined() ? options.weight : options.bias);
  detail::check_layer_norm(function, input, normalized_shape, options);
  if (input.size() == 0) return input;
  if (detail::StandardFunctions::are_marked()) {
    using Kind = detail::StandardFunction::Kind;
    return detail::StandardFunctions::mark(
        {centres ? Kind::layer_norm : Kind::rms_norm, normalized_shape, options.eps},
        {input, options.weight, options.bias}, [&](const Tensors& all) {
          return by_layer(function, all[0], normalized_shape, {all[1], all[2], options.eps}, centres);
        });
  }
  const int64_t width = element_count(normalized_shape);
  const double eps = options.eps;
  const DType dtype = detail::widened(input.dtype());
  // Their places among the operands, or 0.
  Tensors operands{input};
  const auto add = [&](const Tensor& parameter) {
    if (parameter.defined()) operands.push_back(parameter);
    return parameter.defined() ? std::ssize(operands) - 1 : 0;
  };
  const int64_t weight = add(options.weight), bias = add(options.bias);
  const auto pick = [](const Tensors& all, int64_t place) { return place > 0 ? all[place] : Tensor(); };
  const std::vector<int64_t> attributes{
      width, std::bit_cast<int64_t>(eps), static_cast<int64_t>(dtype), weight, bias, centres ? 1 : 0};

  const auto define = [&](const Tensors& all) {
    return Tensors{
        StandardRows(all[0], width, eps, centres).scaled(pick(all, weight), pick(all, bias), dtype)};
  };
  const auto vjp = [=](Tensors inputs, const Tensors& /*outputs*/, const Tensors& cotangents,
                       const std::vector<bool>& /*wanted*/) {
    const auto define_gradients = [&](const Tensors& all) {
      const StandardRows rows(all[0], width, eps, centres);
      Tensors found{rows.input_gradient(all.back(), pick(all, weight))};
      for (int64_t i = 1; i + 1 < std::ssize(all); ++i)
        found.push_back(rows.parameter_gradient(all.back(), all[i], i == weight));
      return found;
    };
    inputs.push_back(cotangents[0]);
    return detail::call({"layer_norm_gradient", attributes, define_gradients}, inputs);
  };
  return detail::call({"layer_norm", attributes, define, {vjp}}, operands)[0];
}

Tensor by_mean_square(std::string_view function, const Tensor& input, const Shape& normalized_shape,
                      const functional::RMSNormOptions& options) {
  const double least = (options.weight.defined() ? options.weight : input).dtype() == float64
                           ? std::numeric_limits<double>::epsilon()
                           : std::numeric_limits<float>::epsilon();
  return by_layer(function, input, normalized_shape, {options.weight, {}, options.eps.value_or(least)},
                  false);
}

}  // namespace

Tensor functional::layer_norm(const Tensor& input, const Shape& normalized_shape,
                              const LayerNormOptions& options) {
  return by_layer("layer_norm", input, normalized_shape, options);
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
  const detail::InLayer layer_name(*this);
  return by_layer("LayerNorm", input, normalized_shape_,
                  {optional_parameter(*this, "weight"), optional_parameter(*this, "bias"), eps_});
}

Tensor functional::rms_norm(const Tensor& input, const Shape& normalized_shape,
                            const RMSNormOptions& options) {
  return by_mean_square("rms_norm", input, normalized_shape, options);
}

RMSNorm::RMSNorm(Shape normalized_shape, const RMSNormOptions& options)
    : Layer("RMSNorm", fmt::format("{}, elementwise_affine={}", shape_text(normalized_shape),
                                   options.elementwise_affine)),
      normalized_shape_(std::move(normalized_shape)),
      eps_(options.eps) {
  if (options.elementwise_affine)
    add("weight", Parameter(ones(normalized_shape_, {options.dtype, options.device})));
}

Tensor RMSNorm::operator()(const Tensor& input) const {
  const detail::InLayer layer_name(*this);
  return by_mean_square("RMSNorm", input, normalized_shape_, {optional_parameter(*this, "weight"), eps_});
}

}  // namespace weft::nn
