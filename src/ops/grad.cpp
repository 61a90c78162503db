#include "weft/grad.hpp"

#include <algorithm>
#include <atomic>
#include <cstdio>

#include "core/check.hpp"
#include "ops/backward.hpp"
#include "tensor/apply.hpp"

namespace weft {
namespace {

// Zeros are the right answer, but a training loop that gets them runs on and learns nothing.
void warn_of_unused_variables() {
  static std::atomic<bool> has_warned = false;
  if (has_warned.exchange(true)) return;
  std::fputs(
      "weft: warning: the loss depends on none of the Variables that it is differentiated by, so every "
      "gradient is zero. The loss function must call the model itself and return a tensor, and the optimiser "
      "must be made after any layer is replaced.\n",
      stderr);
}

}  // namespace

Gradients::Gradients(std::vector<Variable> variables, Tensors gradients)
    : variables_(std::move(variables)), gradients_(std::move(gradients)) {
  if (variables_.size() != gradients_.size()) {
    fail<ValueError>("Gradients: there are {} Variables but {} gradients.", variables_.size(),
                     gradients_.size());
  }
}

const Tensor& Gradients::operator[](size_t position) const {
  if (position >= size())
    fail<IndexError>("there are {} gradients, so none has position {}.", size(), position);
  return gradients_[position];
}

const Tensor& Gradients::operator[](const Variable& variable) const {
  const auto found =
      std::ranges::find_if(variables_, [&](const Variable& other) { return other.is(variable); });
  if (found == variables_.end()) {
    fail<ValueError>(
        "no gradient was taken by this Variable of shape {}. Add it to those that grad is given.",
        shape_text(variable.shape()));
  }
  return gradients_[found - variables_.begin()];
}

detail::Differentiated detail::value_and_grad(const std::function<Tensor(const Tensors&)>& loss,
                                              const Tensors& tensors,
                                              const std::vector<Variable>& variables) {
  Tape tape;
  Tensors arguments;
  for (const Tensor& tensor : tensors) arguments.push_back(tape.watch(tensor));
  Tensors watched = arguments;
  for (const Variable& variable : variables) watched.push_back(tape.watch(variable));
  for (const Tensor& tensor : watched) {
    if (!is_floating(tensor.dtype())) {
      fail<TypeError>(
          "grad: a gradient can only be taken by floating tensors, but one is {}. Convert it with astype(), "
          "or leave it out of wrt.",
          to_string(type_of(tensor)));
    }
  }
  Tensor value;
  tape.record([&] { value = loss(arguments); });
  if (value.ndim() != 0) {
    fail<ShapeError>(
        "grad: the function must return a scalar, but its result has shape {}. Reduce it with sum() or "
        "mean().",
        shape_text(value.shape()));
  }
  if (is_complex(value.dtype())) {
    fail<TypeError>(
        "grad: the function must return a real scalar, but its result is {}. Take abs() or real() of it, or "
        "use vjp.",
        to_string(value.dtype()));
  }
  if (!is_floating(value.dtype())) {
    fail<TypeError>("grad: the function must return a floating scalar, but its result is {}.",
                    to_string(value.dtype()));
  }
  if (tensors.empty() && !variables.empty() && !tape.takes_gradient(value)) warn_of_unused_variables();
  return {
      value,
      as_wide_as_met(
          tape, backward(tape, {value}, {Cotangent{filled(type_of(value), 1, placement_of(value))}}, watched),
          watched)};
}

Tensor stop_gradient(const Tensor& x) {
  if (!detail::is_transforming() || !is_floating(x.dtype()) || x.size() == 0) return x;
  ir::Builder builder;
  const ir::Exprs domain = builder.loops(x.shape());
  const ir::Expr value = ir::apply(ir::Op::stop_gradient, builder.read(0, detail::type_of(x), domain));
  const ir::Node node = builder.finish(domain, {value}, {detail::type_of(x)});
  return detail::apply(node.operation, {&x, 1}, detail::placement_of(x), x.state().weak)[0];
}

}  // namespace weft
