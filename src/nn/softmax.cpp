#include "nn/softmax.hpp"

#include <algorithm>
#include <limits>
#include <numeric>

#include "ops/arguments.hpp"
#include "tensor/autocast.hpp"
#include "tensor/call.hpp"
#include "tensor/context.hpp"
#include "weft/manipulation.hpp"
#include "weft/nn/functional.hpp"

namespace weft {

using detail::RowNest;
using detail::SoftmaxRows;
using ir::Expr;
using ir::Op;

RowNest::RowNest(std::string_view function, const Shape& view)
    : TensorNest(function), outer(loop(view[0])), column(loop(view[1])), inner(loop(view[2])), view_(view) {}

SoftmaxRows::SoftmaxRows(std::string_view function, Tensor logits, const Shape& view)
    : logits_(std::move(logits)) {
  RowNest first(function, view);
  // The shift cancels out, so it has no gradient.
  maximum_ = first.for_rows(
      first.reduce(Op::max, {first.column}, ir::apply(Op::stop_gradient, first.element(logits_))));
  RowNest second(function, view);
  total_ = second.for_rows(second.row_sum(ir::apply(Op::exp, shifted(second))));
}

Expr SoftmaxRows::shifted_at(RowNest& nest, Expr column) const {
  const Expr logit = nest.element_at(logits_, column);
  return select(logit == std::numeric_limits<double>::infinity(), 0.0, logit - nest.row(maximum_));
}

Expr SoftmaxRows::masked_probability(RowNest& nest) const {
  return select(nest.row(maximum_) == -std::numeric_limits<double>::infinity(), 0.0, probability(nest));
}

namespace {

Tensor softmax_gradient(const Tensor& output, const Tensor& cotangent, const Shape& view) {
  RowNest first("softmax", view);
  const Tensor overlap = first.for_rows(first.row_sum(first.element(cotangent) * first.element(output)));
  RowNest second("softmax", view);
  return second.for_elements(second.element(output) * (second.element(cotangent) - second.row(overlap)),
                             detail::type_of(output));
}

Tensor log_softmax_gradient(const Tensor& output, const Tensor& cotangent, const Shape& view) {
  RowNest first("log_softmax", view);
  const Tensor total = first.for_rows(first.row_sum(first.element(cotangent)));
  RowNest second("log_softmax", view);
  const Expr share = ir::apply(Op::scale, second.row(total), ir::apply(Op::exp, second.element(output)));
  return second.for_elements(second.element(cotangent) - share, detail::type_of(output));
}

using SoftmaxForm = ir::calls::Softmax::Form;

Tensor normalize_rows(const char* name, SoftmaxForm form, const Tensor& input, const Axes& requested,
                      Expr (SoftmaxRows::*value)(RowNest&) const, decltype(&softmax_gradient) gradient) {
  detail::check_floating(name, "the input", input);
  const Shape shape = input.ndim() == 0 ? Shape{1} : input.shape();
  std::vector<int64_t> axes = detail::normalize_axes(name, requested, shape);
  if (input.size() == 0) return input;
  std::ranges::sort(axes);
  const int64_t first = axes.empty() ? 0 : axes[0], count = std::ssize(axes);
  if (count > 0 && axes.back() != first + count - 1) {
    // Axes that lie apart are brought together at the end.
    std::vector<int64_t> order(shape.size()), back(shape.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_partition(order,
                                  [&](int64_t axis) { return !std::ranges::binary_search(axes, axis); });
    for (int64_t i = 0; i < std::ssize(order); ++i) back[order[i]] = i;
    for (int64_t& axis : axes) axis = back[axis];
    return permute_dims(normalize_rows(name, form, permute_dims(input, order), axes, value, gradient), back);
  }
  const std::span sizes(shape);
  const Shape view{element_count(sizes.first(first)), element_count(sizes.subspan(first, count)),
                   element_count(sizes.subspan(first + count))};
  const auto define = [=](const Tensors& inputs) -> Tensors {
    const SoftmaxRows rows(name, inputs[0], view);
    RowNest nest(name, view);
    return {nest.for_elements((rows.*value)(nest), detail::type_of(inputs[0]))};
  };
  const auto vjp = [=](const Tensors& /*inputs*/, const Tensors& outputs, const Tensors& cotangents,
                       const std::vector<bool>& /*wanted*/) -> Tensors {
    const auto define_gradient = [&](const Tensors& both) {
      return Tensors{gradient(both[0], both[1], view)};
    };
    return detail::call({ir::calls::Softmax{form, first, count, true}, define_gradient},
                        {outputs[0], cotangents[0]});
  };
  return detail::call({ir::calls::Softmax{form, first, count}, define, {vjp}}, {input})[0];
}

}  // namespace

Tensor nn::functional::softmax(const Tensor& input, const SoftmaxOptions& options) {
  Tensor result = normalize_rows("softmax", SoftmaxForm::plain, detail::widened(input), options.axis,
                                 &SoftmaxRows::probability, softmax_gradient);
  // log(softmax(x)) would meet log(0), and its gradient 0 / 0. Plain eager use is left as it is written, so
  // that probabilities do not keep their logits in memory.
  if (detail::is_transforming() && input.size() > 0) {
    result.state().logarithm = [input, options] { return log_softmax(input, options); };
  }
  return result;
}

Tensor detail::masked_softmax(const Tensor& input) {
  return normalize_rows("masked_softmax", SoftmaxForm::masked, input, -1, &SoftmaxRows::masked_probability,
                        softmax_gradient);
}

Tensor nn::functional::log_softmax(const Tensor& input, const SoftmaxOptions& options) {
  return normalize_rows("log_softmax", SoftmaxForm::logarithm, detail::widened(input), options.axis,
                        &SoftmaxRows::log_probability, log_softmax_gradient);
}

}  // namespace weft
