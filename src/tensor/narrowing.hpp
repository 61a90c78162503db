// A Trainer's batch may be wider than its model, as NumPy's float64 is. It keeps its digits for as long as
// the loss computes with it alone, and narrows where it meets a value that comes from the weights.
#pragma once

#include <span>
#include <unordered_set>
#include <vector>

#include "tensor/state.hpp"

namespace weft::detail {

/// Of those that are floating.
DType narrowest_type(const std::vector<Variable>& weights);

/// While it lives, this thread traces a Trainer's loss, and each floating value gets its Lineage.
class InLoss {
 public:
  explicit InLoss(const std::vector<Variable>& weights);
  InLoss(const InLoss&) = delete;
  InLoss& operator=(const InLoss&) = delete;
  ~InLoss();

  /// A part of the batch, as the loss receives it. One that is narrower than the weights is widened.
  Tensor admitted(const Tensor& part) const;

  /// For the Context.
  static void note_results(std::span<const Tensor> inputs, std::span<const Tensor> outputs);
  static void note_read(const Variable& variable, const Tensor& value);

  /// Null outside a loss.
  static const InLoss* current();
  DType narrowest() const { return narrowest_; }

 private:
  const InLoss* outer_;
  std::unordered_set<const VariableState*> weights_;
  DType narrowest_;
};

/// Narrows those operands that come from the batch, if another comes from the weights.
void narrow_batch(std::span<Tensor> operands);
/// The same for one of two. An undefined Tensor is passed on.
Tensor narrowed_beside(const Tensor& x, const Tensor& other);

/// The same values, which no longer narrow. This is for a type that the loss asked for by name.
Tensor with_chosen_type(const Tensor& x);

/// Whether it takes the type that a layer, a carry or a Variable needs, where another tensor would be an
/// error. Plain numbers do. So does any floating value in a loss, since it may have the batch's type for no
/// other reason than `zeros(n, dtype=x.dtype)`.
bool may_be_converted(const Tensor& x);

}  // namespace weft::detail
