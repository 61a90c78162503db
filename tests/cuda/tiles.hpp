// For tests of weft's own kernels on tensor cores.
#pragma once

#include "cuda/candidates.hpp"

namespace weft::cuda::testing {

/// Skipped before Ampere. Small arrays count as worth those kernels, and memory as slow.
class WithTensorCores : public OnCuda {
 protected:
  void SetUp() override;

  /// With Hopper's instructions and without, the function gives what it does in float64, and has `count`
  /// kernels whose choices mention `strategy`.
  static void check(const TensorFunction& function, const Tensors& arguments, std::string_view strategy,
                    int count, double tolerance = 2.5e-2);
  /// The results with Hopper's instructions and without, where one contest whose title has that word is won
  /// by our tiles.
  static std::vector<Tensors> on_tiles(std::string_view word, const TensorFunction& function,
                                       const Tensors& arguments);
  static void check_on_tiles(std::string_view word, const TensorFunction& function, const Tensors& arguments,
                             double tolerance);

 private:
  ScopedVariable costs_{"WEFT_COSTS",
                        "least_tensor_work=4096 bandwidth=0.01 tensor_rate=1e6 instruction_rate=1e6"};
};

/// The choices and statements of the function's kernels, on this card.
std::string kernels_of(const TensorFunction& function, const Tensors& arguments);

/// How often `part` occurs.
int occurrences(std::string_view text, std::string_view part);

}  // namespace weft::cuda::testing
