// The optimisers outside Adam's family that rescale the gradient: element by element, or as a matrix.
#include <cmath>

#include "core/check.hpp"
#include "nn/checks.hpp"
#include "optim/optimizer.hpp"
#include "weft/elementwise.hpp"
#include "weft/matmul.hpp"
#include "weft/reduction.hpp"

namespace weft::optim {
namespace {

using detail::check_not_negative;
using detail::check_probability;
using detail::UpdateRule;
using Scalars = UpdateRule::Scalars;

UpdateRule rmsprop_rule(const RMSpropOptions& options) {
  check_probability("RMSprop", "alpha", options.alpha);
  check_not_negative("RMSprop", "eps", options.eps);
  check_not_negative("RMSprop", "weight_decay", options.weight_decay);
  check_not_negative("RMSprop", "momentum", options.momentum);
  UpdateRule rule{{"square_avg"}};
  if (options.centered) rule.slots.emplace_back("grad_avg");
  if (options.momentum != 0) rule.slots.emplace_back("momentum_buffer");
  const auto alpha = rule.decay(options.alpha);
  const auto eps = rule.number(options.eps), decay = rule.number(options.weight_decay);
  const auto momentum = rule.number(options.momentum);
  rule.begin = [=, centered = options.centered,
                has_momentum = options.momentum != 0](const Scalars& s) -> UpdateRule::Step {
    return [=](const Tensor& parameter, const Tensor& gradient, Tensors& slots) {
      const Tensor slope = s.with_penalty(gradient, parameter, decay);
      Tensor spread = slots[0] = s.blend(slots[0], alpha, slope * slope);
      if (centered) {
        slots[1] = s.blend(slots[1], alpha, slope);
        spread = maximum(spread - slots[1] * slots[1], 0);  // rounding can take it below zero
      }
      Tensor direction = slope / (sqrt(spread) + s[eps]);
      if (has_momentum) direction = slots.back() = s[momentum] * slots.back() + direction;
      return parameter - s.rate * direction;
    };
  };
  return rule;
}

UpdateRule adagrad_rule(const AdagradOptions& options) {
  check_not_negative("Adagrad", "lr_decay", options.lr_decay);
  check_not_negative("Adagrad", "weight_decay", options.weight_decay);
  check_not_negative("Adagrad", "initial_accumulator_value", options.initial_accumulator_value);
  check_not_negative("Adagrad", "eps", options.eps);
  UpdateRule rule{{"sum"}};
  const auto eps = rule.number(options.eps), decay = rule.number(options.weight_decay);
  const auto lr_decay = rule.number(options.lr_decay), start = rule.number(options.initial_accumulator_value);
  rule.begin = [=](const Scalars& s) -> UpdateRule::Step {
    const Tensor step_size = s.rate / (1 + (s.count - 1) * s[lr_decay]);
    const Tensor head_start = where(s.count == 1, s[start], 0);
    return [=](const Tensor& parameter, const Tensor& gradient, Tensors& slots) {
      const Tensor slope = s.with_penalty(gradient, parameter, decay);
      slots[0] = slots[0] + head_start + slope * slope;
      return parameter - step_size * slope / (sqrt(slots[0]) + s[eps]);
    };
  };
  return rule;
}

UpdateRule adadelta_rule(const AdadeltaOptions& options) {
  check_probability("Adadelta", "rho", options.rho);
  check_not_negative("Adadelta", "eps", options.eps);
  check_not_negative("Adadelta", "weight_decay", options.weight_decay);
  UpdateRule rule{{"square_avg", "acc_delta"}};
  const auto rho = rule.decay(options.rho);
  const auto eps = rule.number(options.eps), decay = rule.number(options.weight_decay);
  rule.begin = [=](const Scalars& s) -> UpdateRule::Step {
    return [=](const Tensor& parameter, const Tensor& gradient, Tensors& slots) {
      const Tensor slope = s.with_penalty(gradient, parameter, decay);
      slots[0] = s.blend(slots[0], rho, slope * slope);
      const Tensor change = sqrt((slots[1] + s[eps]) / (slots[0] + s[eps])) * slope;
      slots[1] = s.blend(slots[1], rho, change * change);
      return parameter - s.rate * change;
    };
  };
  return rule;
}

UpdateRule lion_rule(const LionOptions& options) {
  detail::check_betas("Lion", options.betas);
  check_not_negative("Lion", "weight_decay", options.weight_decay);
  UpdateRule rule{{"exp_avg"}};
  const auto first = rule.decay(options.betas.first), second = rule.decay(options.betas.second);
  const auto decay = rule.number(options.weight_decay);
  rule.begin = [=](const Scalars& s) -> UpdateRule::Step {
    return [=](const Tensor& parameter, const Tensor& gradient, Tensors& slots) {
      const Tensor direction = sign(s.blend(slots[0], first, gradient));
      slots[0] = s.blend(slots[0], second, gradient);
      return parameter - s.rate * s.with_penalty(direction, parameter, decay);
    };
  };
  return rule;
}

UpdateRule rprop_rule(const RpropOptions& options) {
  const auto [down, up] = options.etas;
  const auto [least, most] = options.step_sizes;
  if (!(down > 0 && down < 1 && up > 1))
    fail<ValueError>("Rprop: etas must be one factor in (0, 1) and one above 1, but they are {} and {}.",
                     down, up);
  if (!(least >= 0 && least <= most))
    fail<ValueError>("Rprop: step_sizes must be the least and the greatest step, but they are {} and {}.",
                     least, most);
  UpdateRule rule{{"prev", "step_size"}};
  const auto shrink = rule.number(down), grow = rule.number(up), low = rule.number(least),
             high = rule.number(most);
  rule.begin = [=](const Scalars& s) -> UpdateRule::Step {
    const Tensor is_first = s.count == 1;
    return [=](const Tensor& parameter, const Tensor& gradient, Tensors& slots) {
      const Tensor agreement = sign(gradient) * sign(slots[0]);
      const Tensor factor = where(agreement > 0, s[grow], where(agreement < 0, s[shrink], 1));
      slots[1] = clip(where(is_first, s.rate, slots[1]) * factor, s[low], s[high]);
      slots[0] = where(agreement < 0, 0, gradient);
      return parameter - sign(slots[0]) * slots[1];
    };
  };
  return rule;
}

/// Newton-Schulz steps, which bring the singular values near 1. They work with the smaller Gram matrix.
struct NewtonSchulz {
  UpdateRule::Number a, b, c, eps;
  int64_t steps;

  Tensor operator()(const Scalars& s, const Tensor& matrix) const {
    const bool is_tall = matrix.shape()[0] > matrix.shape()[1];
    Tensor x = matrix / maximum(sqrt(sum(matrix * matrix)), s[eps]);
    for (int64_t step = 0; step < steps; ++step) {
      const Tensor gram = is_tall ? matmul(matrix_transpose(x), x) : matmul(x, matrix_transpose(x));
      const Tensor factor = s[b] * gram + s[c] * matmul(gram, gram);
      x = s[a] * x + (is_tall ? matmul(x, factor) : matmul(factor, x));
    }
    return x;
  }
};

UpdateRule muon_rule(const MuonOptions& options) {
  check_not_negative("Muon", "weight_decay", options.weight_decay);
  check_probability("Muon", "momentum", options.momentum);
  check_not_negative("Muon", "eps", options.eps);
  if (options.ns_steps < 0 || options.ns_steps >= 100)
    fail<ValueError>("Muon: ns_steps must be in [0, 100), but it is {}.", options.ns_steps);
  const bool is_original = options.adjust_lr_fn == "original";
  if (!is_original && options.adjust_lr_fn != "match_rms_adamw") {
    fail<ValueError>(R"(Muon: adjust_lr_fn must be "original" or "match_rms_adamw", but it is "{}".)",
                     options.adjust_lr_fn);
  }
  UpdateRule rule{{"momentum_buffer"}};
  const auto [a, b, c] = options.ns_coefficients;
  const NewtonSchulz orthogonalised{rule.number(a), rule.number(b), rule.number(c), rule.number(options.eps),
                                    options.ns_steps};
  const auto momentum = rule.decay(options.momentum);
  const auto decay = rule.number(options.weight_decay);
  rule.begin = [=, nesterov = options.nesterov](const Scalars& s) -> UpdateRule::Step {
    return [=](const Tensor& parameter, const Tensor& gradient, Tensors& slots) {
      const auto rows = static_cast<double>(parameter.shape()[0]),
                 columns = static_cast<double>(parameter.shape()[1]);
      const double gain =
          is_original ? std::sqrt(std::max(1.0, rows / columns)) : 0.2 * std::sqrt(std::max(rows, columns));
      slots[0] = s.blend(slots[0], momentum, gradient);
      const Tensor direction = nesterov ? s.blend(slots[0], momentum, gradient) : slots[0];
      return parameter - s.rate * s.with_penalty(gain * orthogonalised(s, direction), parameter, decay);
    };
  };
  return rule;
}

}  // namespace

RMSprop::RMSprop(const Parameters& params, const RMSpropOptions& options)
    : RMSprop(std::vector<Group<RMSpropOptions>>{{params, options}}) {}

RMSprop::RMSprop(const std::vector<Group<RMSpropOptions>>& groups)
    : Optimizer(detail::make_optimizer("RMSprop", groups, rmsprop_rule)) {}

Adagrad::Adagrad(const Parameters& params, const AdagradOptions& options)
    : Adagrad(std::vector<Group<AdagradOptions>>{{params, options}}) {}

Adagrad::Adagrad(const std::vector<Group<AdagradOptions>>& groups)
    : Optimizer(detail::make_optimizer("Adagrad", groups, adagrad_rule)) {}

Adadelta::Adadelta(const Parameters& params, const AdadeltaOptions& options)
    : Adadelta(std::vector<Group<AdadeltaOptions>>{{params, options}}) {}

Adadelta::Adadelta(const std::vector<Group<AdadeltaOptions>>& groups)
    : Optimizer(detail::make_optimizer("Adadelta", groups, adadelta_rule)) {}

Lion::Lion(const Parameters& params, const LionOptions& options)
    : Lion(std::vector<Group<LionOptions>>{{params, options}}) {}

Lion::Lion(const std::vector<Group<LionOptions>>& groups)
    : Optimizer(detail::make_optimizer("Lion", groups, lion_rule)) {}

Rprop::Rprop(const Parameters& params, const RpropOptions& options)
    : Rprop(std::vector<Group<RpropOptions>>{{params, options}}) {}

Rprop::Rprop(const std::vector<Group<RpropOptions>>& groups)
    : Optimizer(detail::make_optimizer("Rprop", groups, rprop_rule)) {}

Muon::Muon(const Parameters& params, const MuonOptions& options)
    : Muon(std::vector<Group<MuonOptions>>{{params, options}}) {}

Muon::Muon(const std::vector<Group<MuonOptions>>& groups)
    : Optimizer(detail::make_optimizer("Muon", groups, muon_rule)) {
  for (size_t i = 0; i < parameters().size(); ++i) {
    if (is_complex(parameters()[i].dtype()))
      fail<TypeError>("Muon: parameter {} is complex. Give it to another optimiser, such as AdamW.", i);
    if (parameters()[i].ndim() == 2) continue;
    fail<ShapeError>(
        "Muon: parameter {} must be a matrix, but it has shape {}. Give it to another optimiser, such as "
        "AdamW.",
        i, shape_text(parameters()[i].shape()));
  }
}

}  // namespace weft::optim
