#include "tensor/random_state.hpp"

#include <algorithm>
#include <array>

#include "tensor/state.hpp"

namespace weft::detail {

const Variable& random_state() {
  // Never destroyed: at exit, the device that holds it may already be gone.
  static const auto* const variable = new Variable(roaming_variable(random_state_at_start(0)));
  return *variable;
}

bool is_random_state(const Variable& variable) {
  return variable.state().roaming && variable.dtype() == int64 && variable.size() == 2;
}

Tensor random_state_at_start(int64_t seed) {
  const std::array<int64_t, 2> words{seed, 0};
  return from_host(words.data(), {int64, {2}}, {});
}

RandomTurn random_turn() {
  static std::recursive_mutex mutex;
  return RandomTurn(mutex);
}

RandomTurn random_turn(std::span<const Variable> writes) {
  return std::ranges::any_of(writes, is_random_state) ? random_turn() : RandomTurn();
}

}  // namespace weft::detail
