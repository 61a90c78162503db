// The losses other than cross-entropy. Their gradients are derived.
#include "nn/loss.hpp"

#include <numbers>

#include "core/check.hpp"
#include "nn/checks.hpp"
#include "nn/loss_notes.hpp"
#include "nn/softmax.hpp"
#include "ops/arguments.hpp"
#include "tensor/autocast.hpp"
#include "tensor/narrowing.hpp"
#include "weft/creation.hpp"
#include "weft/elementwise.hpp"
#include "weft/manipulation.hpp"
#include "weft/nn/losses.hpp"
#include "weft/reduction.hpp"

namespace weft {

detail::Reduction detail::parse_reduction(std::string_view function, std::string_view name) {
  if (name == "mean") return Reduction::mean;
  if (name == "sum") return Reduction::sum;
  if (name == "none") return Reduction::none;
  fail<ValueError>(R"({}: reduction must be "mean", "sum" or "none", but it is "{}".)", function, name);
}

detail::ClassLayout detail::class_layout(std::string_view function, const Tensor& input,
                                         const Tensor& weight) {
  check_floating(function, "the input", input);
  const int64_t axis = input.ndim() > 1 ? 1 : 0;
  if (input.ndim() == 0 || input.shape()[axis] == 0) {
    fail<ShapeError>("{}: the input must have shape (C,) or (N, C, ...) with C > 0, but it has {}.", function,
                     shape_text(input.shape()));
  }
  const Shape classes{input.shape()[axis]};
  if (weight.defined() && weight.shape() != classes) {
    fail<ShapeError>("{}: the weight must have shape {}, one value a class, but it has {}.", function,
                     shape_text(classes), shape_text(weight.shape()));
  }
  Shape row_shape = input.shape();
  row_shape.erase(row_shape.begin() + axis);
  return {around_axis(input.shape(), axis), row_shape};
}

namespace nn::functional {
namespace {

using detail::Reduction;
using detail::RowNest;
using ir::Expr;
using ir::Op;

Expr log_of(Expr x) { return ir::apply(Op::log, x); }
Expr magnitude(Expr x) { return ir::apply(Op::abs, x); }
Expr positive_part(Expr x) { return ir::apply(Op::relu, x); }

/// Stores the terms, or their sum or mean.
Tensor reduced(detail::TensorNest& nest, const ir::Exprs& indices, Expr term, Reduction reduction,
               const Type& type) {
  if (reduction == Reduction::none) return nest.run(indices, term, type);
  const double share = reduction == Reduction::mean ? 1 / static_cast<double>(type.size()) : 1;
  return nest.run({}, nest.reduce(Op::add, indices, term) * share, {type.dtype, {}});
}

/// A loss with one term for each pair of elements x and y.
class Pointwise {
 public:
  Pointwise(std::string_view function, const Tensor& input, const Tensor& target, std::string_view reduction)
      : function_(function),
        reduction_(detail::parse_reduction(function, reduction)),
        type_{detail::widened(detail::common_type(
                  {detail::narrowed_beside(input, target), detail::narrowed_beside(target, input)})),
              input.shape()},
        nest_(function),
        indices_(nest_.loops(input.shape())) {
    detail::check_floating(function, "the input", input);
    x = read(input);
    y = matching("target", target);
  }

  Expr matching(std::string_view argument, const Tensor& tensor) {
    if (tensor.shape() != type_.shape) {
      fail<ShapeError>("{}: the input has shape {}, but the {} has {}.{}", function_, shape_text(type_.shape),
                       argument, shape_text(tensor.shape()),
                       tensor.size() == type_.size() ? " Reshape one to match the other." : "");
    }
    return read(tensor);
  }

  /// One if there is no such tensor.
  Expr factor(std::string_view argument, const Tensor& tensor) {
    if (!tensor.defined()) return x.like(1);
    if (!detail::broadcasts_to(tensor.shape(), type_.shape)) {
      fail<ShapeError>("{}: the {} has shape {}, which does not broadcast to the input's {}.", function_,
                       argument, shape_text(tensor.shape()), shape_text(type_.shape));
    }
    return read(tensor);
  }

  Tensor of(Expr term, const Tensor& weight = {}) {
    return reduced(nest_, indices_, weight.defined() ? term * factor("weight", weight) : term, reduction_,
                   type_);
  }

  /// The sum, over a divisor.
  Tensor ratio(Expr term, Expr divisor) { return nest_.run({}, total(term) / divisor, {type_.dtype, {}}); }
  Expr total(Expr term) { return nest_.reduce(Op::add, indices_, term); }

  Expr x, y;

 private:
  Expr read(const Tensor& tensor) {
    // A narrowing of its own lets a Trainer keep the batch in the narrow type.
    const bool narrows =
        tensor.state().lineage == detail::Lineage::batch && itemsize(tensor.dtype()) > itemsize(type_.dtype);
    return cast(nest_.broadcast_at(narrows ? detail::converted(tensor, type_.dtype) : tensor, indices_),
                compute_type(type_.dtype));
  }

  std::string_view function_;
  Reduction reduction_;
  Type type_;
  detail::TensorNest nest_;
  ir::Exprs indices_;
};

Expr huber(Expr error, double delta) {
  return select(magnitude(error) < delta, 0.5 * (error * error), delta * (magnitude(error) - 0.5 * delta));
}

/// A loss with one term for each integer label. The work is dense, so that its gradient needs no scatter.
class Labelled {
 public:
  Labelled(std::string_view function, const Tensor& input, Tensor labels, Tensor weight,
           std::optional<int64_t> ignored = {})
      : function_(function),
        layout_(detail::class_layout(function, input, weight)),
        dtype_(input.dtype()),
        labels_(std::move(labels)),
        weight_(std::move(weight)),
        ignored_(ignored) {
    detail::check_integer(function, "the target", labels_);
    if (labels_.shape() != layout_.row_shape) {
      fail<ShapeError>("{}: for an input of shape {}, the target must have shape {}, but it has {}.",
                       function, shape_text(input.shape()), shape_text(layout_.row_shape),
                       shape_text(labels_.shape()));
    }
    // Or else a nest that reads only the labels would run on the host, and report a bad one a second time.
    labels_ = detail::moved(labels_, detail::common_placement(function, Tensors{input, labels_}));
  }

  RowNest nest() const { return {function_, layout_.view}; }

  /// False throughout an ignored row.
  Expr is_label(RowNest& nest) const {
    const Expr label = cast(nest.row(labels_), int64);
    const Expr counts = ignored_ ? label != *ignored_ : nest.integer(1, bool_);
    const Expr wanted = select(counts, label, nest.integer(0));
    return counts & (nest.column == ir::apply(Op::check_label, wanted, nest.integer(layout_.view[1])));
  }

  /// For each row, what `value` is at the label.
  Expr picked(RowNest& nest, Expr value) const { return nest.row_sum(select(is_label(nest), value, 0.0)); }

  Expr class_weight(RowNest& nest) const {
    const DType dtype = compute_type(dtype_);
    return weight_.defined() ? cast(nest.at(weight_, {nest.column}), dtype) : nest.real(1, dtype);
  }

  /// Reduces one value for each row. The result has the compute type.
  Tensor reduce(const Tensor& rows, Reduction reduction) const {
    RowNest total = nest();
    return reduced(total, {total.outer, total.inner}, total.row(rows), reduction,
                   {rows.dtype(), layout_.row_shape});
  }

 private:
  std::string_view function_;
  detail::ClassLayout layout_;
  DType dtype_;
  Tensor labels_, weight_;
  std::optional<int64_t> ignored_;
};

}  // namespace

Tensor mse_loss(const Tensor& input, const Tensor& target, const LossOptions& options) {
  Pointwise loss("mse_loss", input, target, options.reduction);
  return loss.of((loss.x - loss.y) * (loss.x - loss.y));
}

Tensor l1_loss(const Tensor& input, const Tensor& target, const WeightedLossOptions& options) {
  Pointwise loss("l1_loss", input, target, options.reduction);
  const Expr term = magnitude(loss.x - loss.y);
  if (!options.weight.defined() || options.reduction != "mean") return loss.of(term, options.weight);
  const Expr weight = loss.factor("weight", options.weight);
  Tensor result = loss.ratio(term * weight, loss.total(weight));
  const auto count = [weights = options.weight, shape = input.shape(), dtype = compute_type(result.dtype())] {
    return sum(broadcast_to(astype(weights, dtype), shape));
  };
  return detail::noted({.loss = result, .size = input.size(), .count = count});
}

Tensor huber_loss(const Tensor& input, const Tensor& target, const HuberOptions& options) {
  detail::check_positive("huber_loss", "delta", options.delta);
  Pointwise loss("huber_loss", input, target, options.reduction);
  return loss.of(huber(loss.x - loss.y, options.delta), options.weight);
}

Tensor smooth_l1_loss(const Tensor& input, const Tensor& target, const SmoothL1Options& options) {
  Pointwise loss("smooth_l1_loss", input, target, options.reduction);
  if (options.beta == 0) return loss.of(magnitude(loss.x - loss.y));
  detail::check_positive("smooth_l1_loss", "beta", options.beta);
  return loss.of(huber(loss.x - loss.y, options.beta) / options.beta);
}

Tensor binary_cross_entropy(const Tensor& input, const Tensor& target, const WeightedLossOptions& options) {
  Pointwise loss("binary_cross_entropy", input, target, options.reduction);
  const auto limited = [](Expr logarithm) { return select(logarithm < -100.0, -100.0, logarithm); };
  return loss.of((loss.y - 1.0) * limited(ir::apply(Op::log1p, -loss.x)) - loss.y * limited(log_of(loss.x)),
                 options.weight);
}

Tensor binary_cross_entropy_with_logits(const Tensor& input, const Tensor& target,
                                        const BinaryLogitsOptions& options) {
  Pointwise loss("binary_cross_entropy_with_logits", input, target, options.reduction);
  // Two terms of one sign, so that a confident and right answer keeps its small loss.
  const Expr positive = loss.factor("pos_weight", options.pos_weight) * loss.y;
  const Expr above = loss.x > 0.0;
  const Expr tail = ir::apply(Op::log1p, ir::apply(Op::exp, select(above, -loss.x, loss.x)));
  const Expr line = ir::apply(Op::scale, select(above, 1.0 - loss.y, -positive), loss.x);
  return loss.of(line + (1.0 - loss.y + positive) * tail, options.weight);
}

Tensor kl_div(const Tensor& input, const Tensor& target, const KlDivOptions& options) {
  const bool by_batch = options.reduction == "batchmean";
  if (!by_batch && options.reduction != "mean" && options.reduction != "sum" && options.reduction != "none") {
    fail<ValueError>(R"(kl_div: reduction must be "batchmean", "mean", "sum" or "none", but it is "{}".)",
                     options.reduction);
  }
  Pointwise loss("kl_div", input, target, by_batch ? "sum" : options.reduction);
  const Expr y = loss.y;
  const Expr term = options.log_target ? ir::apply(Op::scale, ir::apply(Op::exp, y), y - loss.x)
                                       : ir::apply(Op::scale, y, log_of(y) - loss.x);
  if (!by_batch || input.ndim() == 0) return loss.of(term);
  return loss.ratio(term, term.like(static_cast<double>(input.shape()[0])));
}

Tensor poisson_nll_loss(const Tensor& input, const Tensor& target, const PoissonOptions& options) {
  Pointwise loss("poisson_nll_loss", input, target, options.reduction);
  const Expr x = loss.x, y = loss.y;
  const Expr term = options.log_input ? ir::apply(Op::exp, x) - y * x : x - y * log_of(x + options.eps);
  if (!options.full) return loss.of(term);
  return loss.of(term + select(y > 1.0, y * log_of(y) - y + 0.5 * log_of(2 * std::numbers::pi * y), 0.0));
}

Tensor hinge_embedding_loss(const Tensor& input, const Tensor& target, const HingeOptions& options) {
  Pointwise loss("hinge_embedding_loss", input, target, options.reduction);
  return loss.of(select(loss.y != 1.0, positive_part(options.margin - loss.x), 0.0) +
                 select(loss.y != -1.0, loss.x, 0.0));
}

Tensor margin_ranking_loss(const Tensor& input1, const Tensor& input2, const Tensor& target,
                           const MarginRankingOptions& options) {
  Pointwise loss("margin_ranking_loss", input1, target, options.reduction);
  return loss.of(positive_part(options.margin - loss.y * (loss.x - loss.matching("second input", input2))));
}

Tensor nll_loss(const Tensor& input, const Tensor& target, const NllOptions& options) {
  const Reduction reduction = detail::parse_reduction("nll_loss", options.reduction);
  const Labelled loss("nll_loss", input, target, options.weight, options.ignore_index);
  RowNest terms = loss.nest();
  const Tensor rows = terms.for_rows(loss.picked(terms, -(loss.class_weight(terms) * terms.element(input))));
  if (reduction != Reduction::mean)
    return astype(loss.reduce(rows, reduction), detail::widened(input.dtype()));
  RowNest weights = loss.nest();
  const Tensor mass =
      loss.reduce(weights.for_rows(loss.picked(weights, loss.class_weight(weights))), Reduction::sum);
  Tensor result =
      astype(loss.reduce(rows, Reduction::sum) / where(mass == 0, 1, mass), detail::widened(input.dtype()));
  return detail::noted_over_labels(result, target, options.weight, options.ignore_index);
}

Tensor multi_margin_loss(const Tensor& input, const Tensor& target, const MultiMarginOptions& options) {
  const Reduction reduction = detail::parse_reduction("multi_margin_loss", options.reduction);
  if (options.p != 1 && options.p != 2)
    fail<ValueError>("multi_margin_loss: p must be 1 or 2, but it is {}.", options.p);
  const Labelled loss("multi_margin_loss", input, target, options.weight);
  RowNest first = loss.nest();
  const Tensor right = first.for_rows(loss.picked(first, first.element(input)));
  RowNest nest = loss.nest();
  const Expr excess = positive_part(options.margin - nest.row(right) + nest.element(input));
  Expr row = nest.row_sum(select(loss.is_label(nest), 0.0, options.p == 1 ? excess : excess * excess));
  if (options.weight.defined()) row = row * loss.picked(nest, loss.class_weight(nest));
  const Tensor rows = nest.for_rows(row / input.shape()[input.ndim() > 1 ? 1 : 0]);
  return astype(loss.reduce(rows, reduction), detail::widened(input.dtype()));
}

}  // namespace nn::functional
}  // namespace weft
