#include "core/check.hpp"
#include "optim/optimizer.hpp"
#include "weft/elementwise.hpp"

namespace weft::optim {
namespace {

detail::UpdateRule sgd_rule(const SGDOptions& options) {
  detail::check_not_negative("SGD", "momentum", options.momentum);
  detail::check_not_negative("SGD", "dampening", options.dampening);
  detail::check_not_negative("SGD", "weight_decay", options.weight_decay);
  if (options.nesterov && (options.momentum == 0 || options.dampening != 0)) {
    fail<ValueError>("SGD: nesterov needs momentum and no dampening, but they are {} and {}.",
                     options.momentum, options.dampening);
  }
  detail::UpdateRule rule;
  if (options.momentum != 0) rule.slots = {"momentum_buffer"};
  const auto momentum = rule.number(options.momentum), undamped = rule.number(1 - options.dampening);
  const auto decay = rule.number(options.weight_decay);
  rule.begin = [=, nesterov =
                       options.nesterov](const detail::UpdateRule::Scalars& s) -> detail::UpdateRule::Step {
    // The first gradient enters the buffer undamped.
    const Tensor intake = where(s.count == 1, s.count, s[undamped]);
    return [=](const Tensor& parameter, const Tensor& gradient, Tensors& slots) {
      Tensor direction = s.with_penalty(gradient, parameter, decay);
      if (!slots.empty()) {
        slots[0] = s[momentum] * slots[0] + intake * direction;
        direction = nesterov ? direction + s[momentum] * slots[0] : slots[0];
      }
      return parameter - s.rate * direction;
    };
  };
  return rule;
}

}  // namespace

SGD::SGD(const Parameters& params, const SGDOptions& options)
    : SGD(std::vector<Group<SGDOptions>>{{params, options}}) {}

SGD::SGD(const std::vector<Group<SGDOptions>>& groups)
    : Optimizer(detail::make_optimizer("SGD", groups, sgd_rule)) {}

}  // namespace weft::optim
