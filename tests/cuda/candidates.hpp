// Runs a function with each of the candidates that its contest has.
#pragma once

#include "cuda/support.hpp"
#include "runtime/autotune.hpp"

namespace weft::cuda::testing {

using TensorFunction = std::function<Tensors(const Tensors&)>;

/// Skipped without cuDNN.
class WithCudnn : public OnCuda {
 protected:
  void SetUp() override;
};

/// For what the emulator's stand-in cannot do, or would take long over.
class WithRealCudnn : public WithCudnn {
 protected:
  void SetUp() override;
};

/// As a new program on the GPU. The function may use no Variable and capture no tensor.
Tensors run_with(const compiler::Numerics& numerics, const TensorFunction& function,
                 const Tensors& arguments);

/// On the CPU, with floating arguments widened to float64.
Tensors run_exactly(const TensorFunction& function, const Tensors& arguments);

/// Takes a cotangent after the function's arguments, and gives their gradients and then its result.
TensorFunction with_gradients(const TensorFunction& function);

/// Normally distributed, on the GPU.
Tensor noise(const Shape& shape, DType dtype);

/// The largest error is at most `tolerance` times the largest expected value.
::testing::AssertionResult agrees(const Tensor& actual, const Tensor& expected, double tolerance);

/// Forces each candidate of the function's contests and compares with `run_exactly`. Gives those that ran.
std::vector<std::string> check_every_candidate(const compiler::Numerics& numerics,
                                               const TensorFunction& function, const Tensors& arguments);

}  // namespace weft::cuda::testing
