// A sorting network for several short rows side by side, a row to a lane.
#pragma once

#include <array>
#include <cstdint>

namespace weft::cpu {

inline constexpr int64_t network_rows = 8;
using NetworkLanes = std::array<double, network_rows>;

/// Sorts each lane of `n` items. None may be NaN.
void run_network(NetworkLanes* items, int64_t n);

}  // namespace weft::cpu
