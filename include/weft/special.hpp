// Special functions, and NumPy's interp, median and isclose.
#pragma once

#include <optional>

#include "weft/axes.hpp"
#include "weft/tensor.hpp"

namespace weft {

/// log |gamma(x)|, and its derivative.
Tensor lgamma(const Tensor& x);
Tensor digamma(const Tensor& x);
/// 1 - erf(x), exact in the tail.
Tensor erfc(const Tensor& x);
Tensor erfinv(const Tensor& x);
/// sin(pi * x) and cos(pi * x), exact at the multiples of one half.
Tensor sinpi(const Tensor& x);
Tensor cospi(const Tensor& x);

struct InterpOptions {
  /// The values before the first point and after the last; by default those of the ends.
  std::optional<Operand> left;
  std::optional<Operand> right;
};
/// At each of `x`, the polyline through the points (xp, fp), where `xp` ascends.
Tensor interp(const Tensor& x, const Tensor& xp, const Tensor& fp, const InterpOptions& options = {});

/// Of an even count, the mean of the two in the middle. NaN wins.
Tensor median(const Tensor& x, const ReduceOptions& options = {});

struct CloseOptions {
  double rtol = 1e-5;
  double atol = 1e-8;
  bool equal_nan = false;
};
/// Whether |a - b| <= atol + rtol * |b|. An infinity is close only to itself.
Tensor isclose(const Operand& a, const Operand& b, const CloseOptions& options = {});

}  // namespace weft
