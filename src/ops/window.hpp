// Windows that slide along an axis, as in convolution and pooling.
#pragma once

#include <vector>

#include "tensor/apply.hpp"

namespace weft::detail {

using ir::calls::Window;

/// The way back: for each element, a sum over the taps that fall on it.
///
/// A strided axis is split by phase, so that the subscripts stay affine and no step of the sum is wasted.
class Fold {
 public:
  explicit Fold(std::string_view function) : nest(function) {}

  /// Either may be out of range, so they are for padded reads.
  struct Source {
    ir::Expr window, tap;
  };
  /// These add the result's axes in order.
  ir::Expr plain_axis(int64_t size);
  Source folded_axis(const Window& window);

  Tensor sum(ir::Expr term, const Type& type);

  TensorNest nest;

 private:
  ir::Exprs domain_, summed_;
  ir::Expr on_grid_ = nest.integer(1, bool_);
  Shape computed_, first_, kept_;  // along each axis
};

}  // namespace weft::detail
