// The parts of a softmax, which cross-entropy shares.
#pragma once

#include <string_view>

#include "tensor/apply.hpp"

namespace weft::detail {

/// A nest over a view (outer, width, inner), in which a row runs along the middle axis.
class RowNest : public TensorNest {
 public:
  RowNest(std::string_view function, const Shape& view);

  /// Reads from a tensor with one value for each element, or for each row.
  ir::Expr element(const Tensor& tensor) { return element_at(tensor, column); }
  ir::Expr element_at(const Tensor& tensor, ir::Expr place) {
    return at(tensor, {outer, place, inner}, {.view = view_});
  }
  ir::Expr row(const Tensor& tensor) { return at(tensor, {outer, inner}, {.view = row_shape()}); }
  ir::Expr row_sum(ir::Expr term) { return reduce(ir::Op::add, {column}, term); }

  Tensor for_elements(ir::Expr result, const Type& type) { return run({outer, column, inner}, result, type); }
  Tensor for_rows(ir::Expr result) { return run({outer, inner}, result, {result.dtype(), row_shape()}); }

  const ir::Expr outer, column, inner;

 private:
  Shape row_shape() const { return {view_[0], view_[2]}; }

  Shape view_;
};

/// Each row's maximum and its sum of exponentials. A gradient may make these again at no cost: the compiler
/// shares equal nests.
class SoftmaxRows {
 public:
  SoftmaxRows(std::string_view function, Tensor logits, const Shape& view);

  /// The logit less its row's maximum.
  ir::Expr shifted(RowNest& nest) const { return shifted_at(nest, nest.column); }
  ir::Expr shifted_at(RowNest& nest, ir::Expr column) const;
  ir::Expr total(RowNest& nest) const { return nest.row(total_); }
  ir::Expr log_total(RowNest& nest) const { return ir::apply(ir::Op::log, nest.row(total_)); }
  ir::Expr log_sum_exp(RowNest& nest) const { return nest.row(maximum_) + log_total(nest); }
  ir::Expr probability(RowNest& nest) const {
    return ir::apply(ir::Op::exp, shifted(nest)) / nest.row(total_);
  }
  /// The same, but a row of -inf gives zeros.
  ir::Expr masked_probability(RowNest& nest) const;
  ir::Expr log_probability(RowNest& nest) const { return shifted(nest) - log_total(nest); }

 private:
  Tensor logits_, maximum_, total_;
};

/// log(1 + exp(x)). One comparison picks both terms, so each branch is smooth at 0, where max and abs have
/// kinks.
inline ir::Expr log1p_exp(ir::Expr x) {
  const ir::Expr positive = x > 0.0;
  return select(positive, x, 0.0) + ir::apply(ir::Op::log1p, ir::apply(ir::Op::exp, select(positive, -x, x)));
}

/// Softmax along the last axis, except that a row of -inf gives zeros and has no gradient.
Tensor masked_softmax(const Tensor& input);

}  // namespace weft::detail
