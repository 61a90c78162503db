// The one stream of random numbers that all threads draw from.
#pragma once

#include <mutex>
#include <span>

#include "weft/tensor.hpp"

namespace weft::detail {

/// int64 [seed, draws so far].
const Variable& random_state();
Tensor random_state_at_start(int64_t seed);

/// Hold it from reading the state until the next one is assigned or queued, so that no draw repeats.
using RandomTurn = std::unique_lock<std::recursive_mutex>;
RandomTurn random_turn();
/// The same for a graph that assigns `writes`. It is empty if the graph draws nothing.
RandomTurn random_turn(std::span<const Variable> writes);

}  // namespace weft::detail
