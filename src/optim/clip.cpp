#include "optim/clip.hpp"

#include "core/check.hpp"
#include "core/type.hpp"
#include "ops/host_values.hpp"
#include "tensor/pairs.hpp"
#include "tensor/state.hpp"
#include "weft/creation.hpp"
#include "weft/elementwise.hpp"
#include "weft/optim.hpp"
#include "weft/reduction.hpp"

namespace weft {
namespace {

std::tuple<Gradients, Tensor> clipped_to(const Gradients& gradients, const Operand& limit) {
  if (gradients.size() == 0) return {gradients, zeros({})};
  Tensor squares;
  for (const Tensor& gradient : gradients) {
    const Tensor part = sum(square(detail::in_pairs(astype(gradient, compute_type(gradient.dtype())))));
    squares = squares.defined() ? squares + part : part;
  }
  const Tensor norm = sqrt(squares);
  const Operand allowed = limit.is_scalar() ? limit : astype(limit.tensor(), norm.dtype());
  const Tensor factor = minimum(divide(allowed, norm + 1e-6), 1);
  Gradients clipped = gradients;
  for (Tensor& gradient : clipped.leaves()) {
    if (gradient.state().unreached) continue;
    gradient = astype(gradient * astype(factor, real_type(compute_type(gradient.dtype()))), gradient.dtype());
  }
  return {clipped, norm};
}

}  // namespace

std::tuple<Gradients, Tensor> optim::clip_grad_norm(const Gradients& gradients, double max_norm) {
  if (!(max_norm > 0)) fail<ValueError>("clip_grad_norm: max_norm must be positive, but it is {}.", max_norm);
  return clipped_to(gradients, max_norm);
}

Gradients optim::clip_grad_value(const Gradients& gradients, double clip_value) {
  if (!(clip_value > 0))
    fail<ValueError>("clip_grad_value: clip_value must be positive, but it is {}.", clip_value);
  Gradients clipped = gradients;
  for (Tensor& gradient : clipped.leaves()) {
    if (gradient.state().unreached) continue;
    gradient = detail::out_of_pairs(clip(detail::in_pairs(gradient), -clip_value, clip_value), gradient);
  }
  return clipped;
}

namespace detail {

GradientLimit::GradientLimit(std::optional<double> limit)
    : value_(roaming_variable(host_scalar(0.0))), norm_(roaming_variable(host_scalar(0.0))) {
  set(limit);
}

std::optional<double> GradientLimit::get() const {
  changes_.get();
  return limit_;
}

void GradientLimit::set(std::optional<double> limit) {
  if (limit && !(*limit > 0))
    fail<ValueError>("Trainer: clip_grad_norm must be positive, but it is {}.", *limit);
  if (limit == limit_) return;
  if (is_tracing()) {
    fail<ValueError>(
        "Trainer: clip_grad_norm cannot change while a function is being traced. Change it between steps.");
  }
  if (limit) value_.assign(host_scalar(*limit));
  limit_ = limit;
  is_on_.set(limit ? 1 : 0);
  changes_.set(changes_.peek() + 1);
}

Gradients GradientLimit::apply(const Gradients& gradients) const {
  if (is_on_.get() == 0) return gradients;
  auto [clipped, norm] = clipped_to(gradients, value_);
  norm_.assign(astype(norm, float64));
  return std::move(clipped);
}

}  // namespace detail
}  // namespace weft
