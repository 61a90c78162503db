// Counter-based random numbers: one seed gives the same stream on every device, eager or compiled.
#pragma once

#include <cstdint>
#include <optional>

#include "weft/axes.hpp"
#include "weft/creation.hpp"
#include "weft/tensor.hpp"

namespace weft::random {

/// Restarts the stream. Until this is called, the seed is 0.
void seed(int64_t value);

/// int64 [seed, draws so far]. Keep its value and assign it later to repeat the draws in between.
Variable state();

/// With mean 0 and variance 1.
Tensor normal(const Shape& shape, const CreationOptions& options = {});

struct UniformOptions {
  double low = 0;
  double high = 1;
  std::optional<DType> dtype;
  std::optional<Device> device;
};
/// In [low, high).
Tensor uniform(const Shape& shape, const UniformOptions& options = {});

/// In [low, high); int64 by default.
Tensor integers(const Shape& shape, int64_t low, int64_t high, const CreationOptions& options = {});

/// 0 to n - 1 in a random order; int64 by default.
Tensor permutation(int64_t n, const CreationOptions& options = {});

/// An int64 position along the axis, drawn with the probabilities softmax(logits).
Tensor categorical(const Tensor& logits, const LastAxisOptions& options = {});

}  // namespace weft::random
