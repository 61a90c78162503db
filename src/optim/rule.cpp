#include "optim/rule.hpp"

#include <cmath>

#include "core/check.hpp"
#include "tensor/apply.hpp"
#include "weft/elementwise.hpp"

namespace weft::detail {
namespace {

Tensor element_of(const Tensor& vector, int64_t place) {
  TensorNest nest("update");
  return nest.run({}, nest.at(vector, {nest.integer(place)}), {vector.dtype(), {}});
}

}  // namespace

UpdateRule::Scalars::Scalars(Tensor rate, Tensor count, const RuleNumbers& numbers)
    : rate(std::move(rate)), count(std::move(count)), wide_(numbers.wide) {
  const Tensor all = this->rate.dtype() == float64 ? numbers.wide : numbers.narrow;
  for (int64_t place = 0; place < all.size(); ++place) values_.push_back(element_of(all, place));
}

Tensor UpdateRule::Scalars::in_float64(Number number) const { return element_of(wide_, number.place); }

Tensor UpdateRule::Scalars::with_penalty(const Tensor& gradient, const Tensor& parameter,
                                         Number decay) const {
  // Without decay, a parameter may be infinite, as a mask of logits is.
  TensorNest nest("update");
  const ir::Exprs domain = nest.loops(parameter.shape());
  const ir::Expr slope = nest.at(gradient, domain), factor = nest.at((*this)[decay], {});
  return nest.run(domain, slope + ir::apply(ir::Op::chain, factor, nest.at(parameter, domain)),
                  type_of(parameter));
}

Tensor UpdateRule::Scalars::blend(const Tensor& mean, Decay decay, const Tensor& value) const {
  return (*this)[decay.kept] * mean + (*this)[decay.taken] * value;
}

void check_not_negative(std::string_view function, std::string_view argument, double value) {
  if (value >= 0 && std::isfinite(value)) return;
  fail<ValueError>("{}: {} must be finite and not negative, but it is {}.", function, argument, value);
}

void check_betas(std::string_view function, std::pair<double, double> betas) {
  const auto [first, second] = betas;
  if (first >= 0 && first < 1 && second >= 0 && second < 1) return;
  fail<ValueError>("{}: the betas must be in [0, 1), but they are {} and {}.", function, first, second);
}

}  // namespace weft::detail
