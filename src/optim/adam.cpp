// Adam and its relatives. What depends only on the count goes into a few scalars, which leaves each element
// one square root and one division.
#include <cmath>

#include "optim/optimizer.hpp"
#include "weft/creation.hpp"
#include "weft/elementwise.hpp"
#include "weft/reduction.hpp"

namespace weft::optim {
namespace {

using detail::UpdateRule;
using Scalars = UpdateRule::Scalars;

/// 1 - beta^count, which this form keeps accurate in float32.
Tensor bias_correction(const Tensor& log_beta, const Tensor& count) { return -expm1(count * log_beta); }

/// The numbers that the whole family has.
struct Moments {
  UpdateRule::Decay first, second;
  UpdateRule::Number log_first, log_second, eps, weight_decay;
};

template <class Options>
Moments moments_of(UpdateRule& rule, const char* name, const Options& options) {
  detail::check_betas(name, options.betas);
  detail::check_not_negative(name, "eps", options.eps);
  detail::check_not_negative(name, "weight_decay", options.weight_decay);
  const auto [first, second] = options.betas;
  return {rule.decay(first),
          rule.decay(second),
          rule.number(std::log(first)),
          rule.number(std::log(second)),
          rule.number(options.eps),
          rule.number(options.weight_decay)};
}

/// What to subtract from a parameter, given its gradient and the running means of that and of its square.
using Change = std::function<Tensor(const Tensor& slope, const Tensor& mean, const Tensor& mean_square)>;

UpdateRule moment_rule(UpdateRule rule, const Moments& m, bool decoupled,
                       const std::function<Change(const Scalars&)>& change_for, bool amsgrad = false) {
  rule.slots = {"exp_avg", "exp_avg_sq"};
  if (amsgrad) rule.slots.emplace_back("max_exp_avg_sq");
  rule.begin = [=](const Scalars& s) -> UpdateRule::Step {
    const Change change = change_for(s);
    const Tensor shrink = 1 - s.rate * s[m.weight_decay];
    return [=](const Tensor& parameter, const Tensor& gradient, Tensors& slots) {
      const Tensor slope = decoupled ? gradient : s.with_penalty(gradient, parameter, m.weight_decay);
      slots[0] = s.blend(slots[0], m.first, slope);
      slots[1] = s.blend(slots[1], m.second, slope * slope);
      if (amsgrad) slots[2] = maximum(slots[2], slots[1]);
      const Tensor start = decoupled ? shrink * parameter : parameter;
      return start - change(slope, slots[0], slots.back());
    };
  };
  return rule;
}

template <class Options>
UpdateRule adam_rule(const Options& options) {
  constexpr bool decoupled = std::is_same_v<Options, AdamWOptions>;
  UpdateRule rule;
  const Moments m = moments_of(rule, decoupled ? "AdamW" : "Adam", options);
  const auto change_for = [m](const Scalars& s) -> Change {
    const Tensor root = sqrt(bias_correction(s[m.log_second], s.count));
    const Tensor step_size = s.rate * root / bias_correction(s[m.log_first], s.count);
    const Tensor offset = s[m.eps] * root;
    return [=](const Tensor& /*slope*/, const Tensor& mean, const Tensor& mean_square) {
      return step_size * mean / (sqrt(mean_square) + offset);
    };
  };
  return moment_rule(rule, m, decoupled, change_for, options.amsgrad);
}

/// The product of beta * (1 - q^i / 2) for i up to `count`. Each factor's logarithm is a power series, whose
/// terms add up over i as geometric series; so the product needs no state.
Tensor momentum_product(const Tensor& log_beta, const Tensor& log_q, const Tensor& count) {
  const Tensor k = arange(1, 49, {.dtype = count.dtype()});
  const Tensor exponent = k * log_q;
  const Tensor series = exp(exponent) * expm1(exponent * count) / expm1(exponent);
  return exp(count * log_beta - sum(pow(0.5, k) / k * series));
}

UpdateRule nadam_rule(const NAdamOptions& options) {
  detail::check_not_negative("NAdam", "momentum_decay", options.momentum_decay);
  UpdateRule rule;
  const Moments m = moments_of(rule, "NAdam", options);
  const auto log_q = rule.number(std::min(std::log(0.96) * options.momentum_decay, -1e-30));
  return moment_rule(rule, m, options.decoupled_weight_decay, [=](const Scalars& s) -> Change {
    const auto momentum = [&](const Tensor& at) { return s[m.first.kept] * (1 - 0.5 * exp(at * s[log_q])); };
    const Tensor product = momentum_product(s[m.log_first], s[log_q], s.count), next = momentum(s.count + 1);
    const Tensor root = sqrt(bias_correction(s[m.log_second], s.count));
    const Tensor of_slope = s.rate * root * (1 - momentum(s.count)) / (1 - product);
    const Tensor of_mean = s.rate * root * next / (1 - product * next);
    const Tensor offset = s[m.eps] * root;
    return [=](const Tensor& slope, const Tensor& mean, const Tensor& mean_square) {
      return (of_slope * slope + of_mean * mean) / (sqrt(mean_square) + offset);
    };
  });
}

UpdateRule radam_rule(const RAdamOptions& options) {
  UpdateRule rule;
  const Moments m = moments_of(rule, "RAdam", options);
  const auto most_samples = rule.number(2 / (1 - options.betas.second) - 1);
  return moment_rule(rule, m, options.decoupled_weight_decay, [=](const Scalars& s) -> Change {
    // The number of samples behind the mean square is a small difference of large terms, so it needs float64.
    const Tensor steps = astype(s.count, float64), limit = s.in_float64(most_samples);
    const Tensor correction = bias_correction(s.in_float64(m.log_second), steps);
    const Tensor samples = limit - 2 * steps * (1 - correction) / correction;
    const Tensor trust =
        sqrt(correction * (samples - 4) * (samples - 2) * limit / ((limit - 4) * (limit - 2) * samples));
    const Tensor plain = s.rate / bias_correction(s[m.log_first], s.count);
    const Tensor adaptive = plain * astype(trust, s.rate.dtype()), has_settled = samples > 5;
    return [=](const Tensor& /*slope*/, const Tensor& mean, const Tensor& mean_square) {
      return mean * where(has_settled, adaptive / (sqrt(mean_square) + s[m.eps]), plain);
    };
  });
}

UpdateRule adamax_rule(const AdamaxOptions& options) {
  UpdateRule rule{{"exp_avg", "exp_inf"}};
  const Moments m = moments_of(rule, "Adamax", options);
  rule.begin = [m](const Scalars& s) -> UpdateRule::Step {
    const Tensor step_size = s.rate / bias_correction(s[m.log_first], s.count);
    return [=](const Tensor& parameter, const Tensor& gradient, Tensors& slots) {
      const Tensor slope = s.with_penalty(gradient, parameter, m.weight_decay);
      slots[0] = s.blend(slots[0], m.first, slope);
      slots[1] = maximum(s[m.second.kept] * slots[1], abs(slope) + s[m.eps]);
      return parameter - step_size * slots[0] / slots[1];
    };
  };
  return rule;
}

UpdateRule adabelief_rule(const AdaBeliefOptions& options) {
  UpdateRule rule{{"exp_avg", "exp_avg_var"}};
  const Moments m = moments_of(rule, "AdaBelief", options);
  rule.begin = [m](const Scalars& s) -> UpdateRule::Step {
    const Tensor root = sqrt(bias_correction(s[m.log_second], s.count));
    const Tensor step_size = s.rate * root / bias_correction(s[m.log_first], s.count);
    const Tensor offset = s[m.eps] * root, shrink = 1 - s.rate * s[m.weight_decay];
    return [=](const Tensor& parameter, const Tensor& gradient, Tensors& slots) {
      slots[0] = s.blend(slots[0], m.first, gradient);
      slots[1] = s.blend(slots[1], m.second, square(gradient - slots[0])) + s[m.eps];
      return shrink * parameter - step_size * slots[0] / (sqrt(slots[1]) + offset);
    };
  };
  return rule;
}

}  // namespace

AdaBelief::AdaBelief(const Parameters& params, const AdaBeliefOptions& options)
    : AdaBelief(std::vector<Group<AdaBeliefOptions>>{{params, options}}) {}

AdaBelief::AdaBelief(const std::vector<Group<AdaBeliefOptions>>& groups)
    : Optimizer(detail::make_optimizer("AdaBelief", groups, adabelief_rule)) {}

Adam::Adam(const Parameters& params, const AdamOptions& options)
    : Adam(std::vector<Group<AdamOptions>>{{params, options}}) {}

Adam::Adam(const std::vector<Group<AdamOptions>>& groups)
    : Optimizer(detail::make_optimizer("Adam", groups, adam_rule<AdamOptions>)) {}

AdamW::AdamW(const Parameters& params, const AdamWOptions& options)
    : AdamW(std::vector<Group<AdamWOptions>>{{params, options}}) {}

AdamW::AdamW(const std::vector<Group<AdamWOptions>>& groups)
    : Optimizer(detail::make_optimizer("AdamW", groups, adam_rule<AdamWOptions>)) {}

Adamax::Adamax(const Parameters& params, const AdamaxOptions& options)
    : Adamax(std::vector<Group<AdamaxOptions>>{{params, options}}) {}

Adamax::Adamax(const std::vector<Group<AdamaxOptions>>& groups)
    : Optimizer(detail::make_optimizer("Adamax", groups, adamax_rule)) {}

NAdam::NAdam(const Parameters& params, const NAdamOptions& options)
    : NAdam(std::vector<Group<NAdamOptions>>{{params, options}}) {}

NAdam::NAdam(const std::vector<Group<NAdamOptions>>& groups)
    : Optimizer(detail::make_optimizer("NAdam", groups, nadam_rule)) {}

RAdam::RAdam(const Parameters& params, const RAdamOptions& options)
    : RAdam(std::vector<Group<RAdamOptions>>{{params, options}}) {}

RAdam::RAdam(const std::vector<Group<RAdamOptions>>& groups)
    : Optimizer(detail::make_optimizer("RAdam", groups, radam_rule)) {}

}  // namespace weft::optim
