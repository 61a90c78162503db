#include "ops/random_bits.hpp"
#include "tensor/random_state.hpp"
#include "weft/random.hpp"

namespace weft::random {

using detail::DrawingFrom;

Generator::Generator(int64_t seed) : state_(detail::roaming_variable(detail::random_state_at_start(seed))) {}

Tensor Generator::normal(const Shape& shape, const CreationOptions& options) const {
  const DrawingFrom own(state_);
  return random::normal(shape, options);
}

Tensor Generator::uniform(const Shape& shape, const UniformOptions& options) const {
  const DrawingFrom own(state_);
  return random::uniform(shape, options);
}

Tensor Generator::integers(const Shape& shape, int64_t low, int64_t high,
                           const CreationOptions& options) const {
  const DrawingFrom own(state_);
  return random::integers(shape, low, high, options);
}

Tensor Generator::permutation(int64_t n, const CreationOptions& options) const {
  const DrawingFrom own(state_);
  return random::permutation(n, options);
}

Tensor Generator::categorical(const Tensor& logits, const LastAxisOptions& options) const {
  const DrawingFrom own(state_);
  return random::categorical(logits, options);
}

Tensor Generator::gamma(const Operand& concentration, const ShapeOptions& options) const {
  const DrawingFrom own(state_);
  return random::gamma(concentration, options);
}

Tensor Generator::beta(const Operand& a, const Operand& b, const ShapeOptions& options) const {
  const DrawingFrom own(state_);
  return random::beta(a, b, options);
}

Tensor Generator::poisson(const Operand& rate, const ShapeOptions& options) const {
  const DrawingFrom own(state_);
  return random::poisson(rate, options);
}

}  // namespace weft::random
