// The stream of random numbers that all threads draw from, unless they use a generator.
#pragma once

#include <mutex>
#include <span>

#include "weft/tensor.hpp"

namespace weft::detail {

/// int64 [seed, draws so far].
const Variable& random_state();
Tensor random_state_at_start(int64_t seed);
/// Whether it is that Variable, or a generator's.
bool is_random_state(const Variable& variable);

/// Hold it from reading the state until the next one is assigned or queued, so that no draw repeats.
using RandomTurn = std::unique_lock<std::recursive_mutex>;
RandomTurn random_turn();
/// The same for a graph that assigns `writes`. It is empty if the graph draws nothing.
RandomTurn random_turn(std::span<const Variable> writes);

}  // namespace weft::detail
