// The methods of Tensor and Variable: those on which NumPy and PyTorch agree.
#pragma once

#include <cstdint>

#include "weft/axes.hpp"
#include "weft/dtype.hpp"

namespace weft {

class Tensor;
class Operand;
struct ClipOptions;

/// Those without a comment are the functions of the same name.
template <class Self>
class ArrayMethods {
 public:
  Tensor astype(DType dtype) const;

  Tensor sum(const SumOptions& options = {}) const;
  Tensor prod(const SumOptions& options = {}) const;
  Tensor mean(const ReduceOptions& options = {}) const;
  Tensor any(const ReduceOptions& options = {}) const;
  Tensor all(const ReduceOptions& options = {}) const;
  /// Of all the elements. Along an axis, use the function.
  Tensor max() const;
  Tensor min() const;
  Tensor argmax(const ArgOptions& options = {}) const;
  Tensor argmin(const ArgOptions& options = {}) const;
  Tensor argsort(const LastAxisOptions& options = {}) const;
  /// Running totals; without an axis, of all the elements in row-major order.
  Tensor cumsum(const OptionalAxisOptions& options = {}) const;
  Tensor cumprod(const OptionalAxisOptions& options = {}) const;

  Tensor reshape(const Shape& shape) const;
  /// The elements as a vector.
  Tensor flatten() const;
  Tensor ravel() const;
  /// By default it removes every axis of size 1.
  Tensor squeeze(const Axes& axis = {}) const;
  Tensor swapaxes(int64_t axis1, int64_t axis2) const;
  /// The elements whose position on `axis2` is that on `axis1` plus `offset`, along a new last axis.
  Tensor diagonal(int64_t offset = 0, int64_t axis1 = 0, int64_t axis2 = 1) const;
  /// The sum of a matrix's diagonal.
  Tensor trace() const;
  Tensor take(const Tensor& indices, const OptionalAxisOptions& options = {}) const;

  Tensor clip(const ClipOptions& options) const;
  Tensor clip(const Operand& min, const Operand& max) const;
  /// To that many decimal places. Ties go to the even neighbour.
  Tensor round(int64_t decimals = 0) const;
  /// The product of vectors or matrices.
  Tensor dot(const Tensor& other) const;

 private:
  friend Self;
  ArrayMethods() = default;
  Tensor self() const;
};

}  // namespace weft
