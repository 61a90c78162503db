#include "tensor/narrowing.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "tensor/apply.hpp"
#include "tensor/trace.hpp"

namespace weft::detail {
namespace {

thread_local const InLoss* current_loss = nullptr;

Lineage lineage_of(const Tensor& x) { return x.defined() ? x.state().lineage : Lineage::other; }

Tensor renamed_as(const Tensor& x, Lineage lineage) {
  if (!is_tracing()) return x;
  Tensor renamed = Context::rename(x, placement_of(x));
  renamed.state().lineage = lineage;
  return renamed;
}

}  // namespace

DType narrowest_type(const std::vector<Variable>& weights) {
  DType narrowest = float64;
  for (const Variable& weight : weights) {
    const DType dtype = real_type(weight.dtype());
    if (is_floating(dtype) && itemsize(dtype) < itemsize(narrowest)) narrowest = dtype;
  }
  return narrowest;
}

InLoss::InLoss(const std::vector<Variable>& weights)
    : outer_(std::exchange(current_loss, this)), narrowest_(narrowest_type(weights)) {
  for (const Variable& weight : weights) {
    if (is_floating(weight.dtype())) weights_.insert(&weight.state());
  }
}

InLoss::~InLoss() { current_loss = outer_; }

const InLoss* InLoss::current() { return current_loss; }

Tensor InLoss::admitted(const Tensor& part) const {
  if (!is_floating(part.dtype()) || part.state().weak) return part;
  return renamed_as(converted(part, promote(part.dtype(), narrowest_)), Lineage::batch);
}

void InLoss::note_results(std::span<const Tensor> inputs, std::span<const Tensor> outputs) {
  if (current_loss == nullptr) return;
  Lineage lineage = Lineage::other;
  for (const Tensor& input : inputs) lineage = std::max(lineage, lineage_of(input));
  for (const Tensor& output : outputs) {
    if (is_traced(output) && is_floating(output.dtype())) output.state().lineage = lineage;
  }
}

void InLoss::note_read(const Variable& variable, const Tensor& value) {
  if (current_loss != nullptr && is_traced(value) && current_loss->weights_.contains(&variable.state()))
    value.state().lineage = Lineage::weights;
}

void narrow_batch(std::span<Tensor> operands) {
  if (current_loss == nullptr) return;
  std::optional<DType> met;
  for (const Tensor& operand : operands) {
    if (lineage_of(operand) == Lineage::weights)
      met = promote(met.value_or(current_loss->narrowest()), real_type(operand.dtype()));
  }
  for (Tensor& operand : operands) {
    if (met && lineage_of(operand) == Lineage::batch && itemsize(real_type(operand.dtype())) > itemsize(*met))
      operand = converted(operand, of_kind(operand.dtype(), *met));
  }
}

Tensor narrowed_beside(const Tensor& x, const Tensor& other) {
  std::array both{x, other};
  narrow_batch(both);
  return both[0];
}

Tensor with_chosen_type(const Tensor& x) {
  return current_loss != nullptr && lineage_of(x) == Lineage::batch ? renamed_as(x, Lineage::other) : x;
}

bool may_be_converted(const Tensor& x) {
  return x.state().weak || (current_loss != nullptr && is_floating(x.dtype()));
}

}  // namespace weft::detail
