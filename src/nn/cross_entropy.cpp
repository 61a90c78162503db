// Cross-entropy as dense work on each row, so that it fuses with the last layer and with its own gradient.
//
// Labels, probabilities, class weights and smoothing all come down to a coefficient t for each logit:
//   loss = -sum(c: t[c] * log_softmax[c])        gradient = sum(c: t[c]) * softmax - t
#include <bit>

#include "core/check.hpp"
#include "nn/checks.hpp"
#include "nn/loss.hpp"
#include "nn/loss_notes.hpp"
#include "nn/softmax.hpp"
#include "ops/arguments.hpp"
#include "tensor/autocast.hpp"
#include "tensor/call.hpp"
#include "tensor/narrowing.hpp"

namespace weft {
namespace {

using detail::Reduction;
using detail::RowNest;
using ir::Expr;
using ir::Op;

constexpr const char* loss_name = "cross_entropy";

struct Settings {
  Shape view;       // of the logits: (batch, classes, positions)
  Shape row_shape;  // the logits' own shape, without the classes
  Reduction reduction;
  int64_t ignore_index;
  double smoothing;
  DType dtype;  // of the loss

  std::vector<int64_t> attributes() const {
    return {static_cast<int64_t>(reduction), ignore_index, std::bit_cast<int64_t>(smoothing),
            static_cast<int64_t>(dtype)};
  }
};

class CrossEntropy {
 public:
  CrossEntropy(Settings settings, const Tensors& inputs)
      : settings_(std::move(settings)),
        logits_(inputs[0]),
        target_(inputs[1]),
        weight_(inputs.size() > 2 ? inputs[2] : Tensor()),
        dtype_(compute_type(logits_.dtype())),
        rows_(loss_name, logits_, settings_.view) {
    if (weight_.defined() || !has_labels()) {
      RowNest nest(loss_name, settings_.view);
      mass_ = nest.for_rows(nest.row_sum(coefficient(nest)));
    }
    if (has_labels() && settings_.reduction == Reduction::mean) share_ = label_share();
  }

  Tensor loss() const {
    RowNest nest(loss_name, settings_.view);
    const Expr shifted = rows_.shifted(nest);
    const Expr picked = is_long_and_one_hot()
                            ? rows_.shifted_at(nest, checked_label(nest))
                            : nest.row_sum(is_one_hot() ? select(is_label(nest), shifted, 0.0)
                                                        : ir::apply(Op::scale, coefficient(nest), shifted));
    const Expr row = if_counted(nest, times_mass(nest, rows_.log_total(nest)) - picked);
    if (settings_.reduction == Reduction::none) {
      return nest.run({nest.outer, nest.inner}, row, {settings_.dtype, settings_.row_shape});
    }
    const Tensor losses = nest.for_rows(row);
    RowNest total(loss_name, settings_.view);
    const Expr sum = total.reduce(Op::add, {total.outer, total.inner}, total.row(losses));
    return total.run({}, averaged(total, sum), {settings_.dtype, {}});
  }

  Tensor logits_gradient(const Tensor& cotangent) const {
    RowNest nest(loss_name, settings_.view);
    if (is_long_and_one_hot()) {
      const Expr share = if_counted(nest, incoming(nest, cotangent));
      const Expr spread = ir::apply(Op::chain, ir::apply(Op::chain, share, 1.0 / rows_.total(nest)),
                                    ir::apply(Op::exp, rows_.shifted(nest)));
      return nest.for_elements(spread - select(is_label(nest), share, 0.0), detail::type_of(logits_));
    }
    const Expr slope = times_mass(nest, rows_.probability(nest)) - coefficient(nest);
    return nest.for_elements(if_counted(nest, ir::apply(Op::scale, incoming(nest, cotangent), slope)),
                             detail::type_of(logits_));
  }

  Tensor target_gradient(const Tensor& cotangent) const {
    RowNest nest(loss_name, settings_.view);
    const Expr factor = weighted(nest, incoming(nest, cotangent) * (settings_.smoothing - 1));
    return nest.for_elements(ir::apply(Op::scale, factor, rows_.log_probability(nest)),
                             detail::type_of(target_));
  }

 private:
  bool has_labels() const { return !is_floating(target_.dtype()); }
  bool is_one_hot() const { return !mass_.defined() && settings_.smoothing == 0; }
  /// Over a vocabulary, the work for each logit matters more than joining the neighbours.
  bool is_long_and_one_hot() const { return is_one_hot() && classes() >= 1024; }
  int64_t classes() const { return settings_.view[1]; }

  Expr label(RowNest& nest) const { return cast(nest.row(target_), int64); }
  Expr is_counted(RowNest& nest) const { return label(nest) != settings_.ignore_index; }
  Expr if_counted(RowNest& nest, Expr value) const {
    return has_labels() ? select(is_counted(nest), value, 0.0) : value;
  }
  Expr checked_label(RowNest& nest) const {
    return ir::apply(Op::check_label, select(is_counted(nest), label(nest), nest.integer(0)),
                     nest.integer(classes()));
  }
  Expr is_label(RowNest& nest) const { return nest.column == checked_label(nest); }

  Expr weighted(RowNest& nest, Expr value) const {
    return weight_.defined() ? value * cast(nest.at(weight_, {nest.column}), dtype_) : value;
  }
  Expr times_mass(RowNest& nest, Expr value) const {
    return mass_.defined() ? nest.row(mass_) * value : value;
  }

  Expr coefficient(RowNest& nest) const {
    const double kept = 1 - settings_.smoothing;
    const double spread = settings_.smoothing / static_cast<double>(classes());
    if (has_labels()) return weighted(nest, select(is_label(nest), nest.real(kept + spread, dtype_), spread));
    const Expr probability = cast(nest.element(target_), dtype_);
    return weighted(nest, spread == 0 ? probability : probability * kept + spread);
  }

  /// One over the weight of the rows that count. It needs only the labels, so it is ready before the logits.
  Tensor label_share() const {
    RowNest nest(loss_name, settings_.view);
    const Expr one = nest.real(1, dtype_);
    const Expr weight =
        weight_.defined() ? nest.row_sum(select(is_label(nest), weighted(nest, one), 0.0)) : one;
    const Expr total = nest.reduce(Op::add, {nest.outer, nest.inner}, if_counted(nest, weight));
    return nest.run({}, select(total == 0.0, 0.0, 1.0 / total), {dtype_, {}}, detail::placement_of(logits_));
  }

  Expr averaged(RowNest& nest, Expr value) const {
    if (settings_.reduction != Reduction::mean) return value;
    if (share_.defined()) return value * nest.at(share_, {});
    return value * (1 / static_cast<double>(element_count(settings_.row_shape)));
  }

  Expr incoming(RowNest& nest, const Tensor& cotangent) const {
    return settings_.reduction == Reduction::none ? nest.row(cotangent)
                                                  : averaged(nest, nest.at(cotangent, {}));
  }

  Settings settings_;
  Tensor logits_, target_, weight_;
  DType dtype_;
  detail::SoftmaxRows rows_;
  Tensor mass_;  // each row's sum of coefficients, unless that is 1
  Tensor share_;
};

/// A call of its own, so that it is one program in eager use and a back end can bid for it.
Tensor named_logits_gradient(const Settings& settings, Tensors inputs, const Tensor& cotangent) {
  inputs.push_back(cotangent);
  const auto define = [&](const Tensors& all) {
    return Tensors{CrossEntropy(settings, Tensors(all.begin(), all.end() - 1)).logits_gradient(all.back())};
  };
  return detail::call({"cross_entropy_gradient", settings.attributes(), define}, inputs)[0];
}

void check_target(const Tensor& input, const Tensor& target, const Shape& row_shape) {
  const bool labels = !is_floating(target.dtype());
  if (target.shape() == (labels ? row_shape : input.shape())) return;
  const char* hint = "";
  if (!labels && target.shape() == row_shape) hint = " For labels, convert it with astype(target, int64).";
  if (labels && target.shape() == input.shape()) hint = " For one-hot rows, convert it to a floating type.";
  fail<ShapeError>(
      "cross_entropy: for logits of shape {0}, the target must hold integer labels of shape {1} or "
      "probabilities of shape {0}, but it is {2} of shape {3}.{4}",
      shape_text(input.shape()), shape_text(row_shape), to_string(target.dtype()), shape_text(target.shape()),
      hint);
}

Settings settings_for(const Tensor& input, const nn::functional::CrossEntropyOptions& options) {
  const auto [view, row_shape] = detail::class_layout(loss_name, input, options.weight);
  detail::check_probability(loss_name, "label_smoothing", options.label_smoothing);
  return {view,
          row_shape,
          detail::parse_reduction(loss_name, options.reduction),
          options.ignore_index,
          options.label_smoothing,
          detail::widened(input.dtype())};
}

}  // namespace

Tensor nn::functional::cross_entropy(const Tensor& input, const Tensor& target,
                                     const CrossEntropyOptions& options) {
  const Settings settings = settings_for(input, options);
  check_target(input, target, settings.row_shape);
  Tensors arguments{input, detail::narrowed_beside(target, input)};
  if (options.weight.defined()) arguments.push_back(detail::narrowed_beside(options.weight, input));

  const auto define = [=](const Tensors& inputs) { return Tensors{CrossEntropy(settings, inputs).loss()}; };
  const auto vjp = [=](const Tensors& inputs, const Tensors& /*outputs*/, const Tensors& cotangents,
                       const std::vector<bool>& wanted) {
    if (inputs.size() > 2 && wanted[2]) {
      fail<ValueError>(
          "cross_entropy: it has no gradient for the class weights. Pass stop_gradient(weight).");
    }
    Tensors gradients(inputs.size());
    if (wanted[0]) gradients[0] = named_logits_gradient(settings, inputs, cotangents[0]);
    if (wanted[1] && is_floating(inputs[1].dtype())) {
      gradients[1] = CrossEntropy(settings, inputs).target_gradient(cotangents[0]);
    }
    return gradients;
  };
  Tensor loss = detail::call({loss_name, settings.attributes(), define, {vjp}}, arguments)[0];
  if (settings.reduction == Reduction::none) return loss;
  if (settings.reduction == Reduction::mean && !is_floating(target.dtype()))
    return detail::noted_over_labels(loss, target, options.weight, options.ignore_index);
  return detail::noted({loss, element_count(settings.row_shape), settings.reduction == Reduction::mean});
}

}  // namespace weft
