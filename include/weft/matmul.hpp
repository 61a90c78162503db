// Products of vectors, matrices and tensors.
#pragma once

#include <vector>

#include "weft/axes.hpp"
#include "weft/tensor.hpp"

namespace weft {

/// Multiplies the matrices in the last two axes; the others broadcast. Either side may be a vector.
Tensor matmul(const Tensor& a, const Tensor& b);

/// Swaps the last two axes.
Tensor matrix_transpose(const Tensor& x);

/// Which axes `tensordot` sums over: the last n of one side with the first n of the other, or two lists.
struct ContractedAxes {
  ContractedAxes(int64_t n) : count(n) {}
  ContractedAxes(std::vector<int64_t> of_a, std::vector<int64_t> of_b)
      : a(std::move(of_a)), b(std::move(of_b)) {}

  int64_t count = 0;
  std::vector<int64_t> a, b;
};
struct TensordotOptions {
  ContractedAxes axes = 2;
};
Tensor tensordot(const Tensor& a, const Tensor& b, const TensordotOptions& options = {});

/// Dot products along an axis, counted from the end; the others broadcast. `a` is conjugated.
Tensor vecdot(const Tensor& a, const Tensor& b, const LastAxisOptions& options = {});

}  // namespace weft
