// Reductions and running totals along axes.
#pragma once

#include <optional>

#include "weft/axes.hpp"
#include "weft/tensor.hpp"

namespace weft {

Tensor sum(const Tensor& x, const SumOptions& options = {});
Tensor prod(const Tensor& x, const SumOptions& options = {});

/// NaN wins, ties share the gradient, and reducing nothing is an error.
Tensor max(const Tensor& x, const ReduceOptions& options = {});
Tensor min(const Tensor& x, const ReduceOptions& options = {});

/// The default floating type for integers; NaN of nothing.
Tensor mean(const Tensor& x, const ReduceOptions& options = {});

/// log(sum(exp(x))), without overflow.
Tensor logsumexp(const Tensor& x, const ReduceOptions& options = {});

struct VarianceOptions {
  Axes axis;
  double correction = 0;  ///< the divisor is the count less this
  bool keepdims = false;
};
Tensor var(const Tensor& x, const VarianceOptions& options = {});
/// Call it as `weft::std(x)`, since a bare `std` also names the namespace.
Tensor std(const Tensor& x, const VarianceOptions& options = {});

Tensor any(const Tensor& x, const ReduceOptions& options = {});
Tensor count_nonzero(const Tensor& x, const ReduceOptions& options = {});

struct All {
  Tensor operator()(const Tensor& x, const ReduceOptions& options = {}) const;
};
/// `all(x)` is the reduction, and `x(all, 0)` takes a whole axis.
inline constexpr All all{};

/// The first position of the extreme value, or of NaN.
Tensor argmax(const Tensor& x, const ArgOptions& options = {});
Tensor argmin(const Tensor& x, const ArgOptions& options = {});

struct CumulativeOptions {
  std::optional<int64_t> axis;  ///< needed beyond one dimension
  std::optional<DType> dtype;   ///< as for `sum`
  bool include_initial = false;
};
Tensor cumulative_sum(const Tensor& x, const CumulativeOptions& options = {});
Tensor cumulative_prod(const Tensor& x, const CumulativeOptions& options = {});

struct DiffOptions {
  int64_t axis = -1;
  int64_t n = 1;
  std::optional<Tensor> prepend;
  std::optional<Tensor> append;
};
/// Differences of neighbours, taken `n` times.
Tensor diff(const Tensor& x, const DiffOptions& options = {});

}  // namespace weft
