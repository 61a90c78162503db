// Sorting, searching and sets. NaN counts as greater than every number.
#pragma once

#include <optional>
#include <string>

#include "weft/axes.hpp"
#include "weft/tensor.hpp"

namespace weft {

struct SortOptions {
  int64_t axis = -1;
  bool descending = false;
  bool stable = true;  ///< equal elements keep their order either way
};
Tensor sort(const Tensor& x, const SortOptions& options = {});
Tensor argsort(const Tensor& x, const SortOptions& options = {});

struct TopK {
  Tensor values;  ///< the greatest first
  Tensor positions;
};
/// The `k` greatest elements along an axis. Among equal ones, the lower position comes first.
TopK top_k(const Tensor& x, int64_t k, const LastAxisOptions& options = {});

struct SearchOptions {
  std::string side = "left";     ///< or "right": before or after equal elements
  std::optional<Tensor> sorter;  ///< the positions that sort the vector, if it is not sorted
};
/// Where each of `values` would go in the ascending vector `sorted`.
Tensor searchsorted(const Tensor& sorted, const Operand& values, const SearchOptions& options = {});

struct UniqueAll {
  Tensor values;           ///< ascending; each NaN is distinct
  Tensor indices;          ///< where each first occurs in the flattened input
  Tensor inverse_indices;  ///< for each element of the input, its place in `values`
  Tensor counts;
};
struct UniqueCounts {
  Tensor values, counts;
};
struct UniqueInverse {
  Tensor values, inverse_indices;
};

/// The distinct elements. Eager only.
UniqueAll unique_all(const Tensor& x);
UniqueCounts unique_counts(const Tensor& x);
UniqueInverse unique_inverse(const Tensor& x);
Tensor unique_values(const Tensor& x);

}  // namespace weft
