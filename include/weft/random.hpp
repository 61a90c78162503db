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

struct ShapeOptions {
  /// The parameters broadcast to it. By default it is their own.
  std::optional<Shape> shape;
  std::optional<DType> dtype;
  std::optional<Device> device;
};
/// With scale 1. A draw is differentiable by its parameters, and is NaN unless they are positive.
Tensor gamma(const Operand& concentration, const ShapeOptions& options = {});
Tensor beta(const Operand& a, const Operand& b, const ShapeOptions& options = {});
/// int64 by default. A rate that is negative or NaN gives -1.
Tensor poisson(const Operand& rate, const ShapeOptions& options = {});

/// A stream of its own, which neither moves the global one nor is moved by it. A copy is the same stream.
class Generator {
 public:
  explicit Generator(int64_t seed);
  /// As `random::state`.
  const Variable& state() const { return state_; }

  Tensor normal(const Shape& shape, const CreationOptions& options = {}) const;
  Tensor uniform(const Shape& shape, const UniformOptions& options = {}) const;
  Tensor integers(const Shape& shape, int64_t low, int64_t high, const CreationOptions& options = {}) const;
  Tensor permutation(int64_t n, const CreationOptions& options = {}) const;
  Tensor categorical(const Tensor& logits, const LastAxisOptions& options = {}) const;
  Tensor gamma(const Operand& concentration, const ShapeOptions& options = {}) const;
  Tensor beta(const Operand& a, const Operand& b, const ShapeOptions& options = {}) const;
  Tensor poisson(const Operand& rate, const ShapeOptions& options = {}) const;

 private:
  Variable state_;
};

}  // namespace weft::random
