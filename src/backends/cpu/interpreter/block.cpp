#include "backends/cpu/interpreter/block.hpp"

#include <bit>
#include <limits>

#include "backends/cpu/interpreter/step.hpp"

namespace weft::cpu {

std::vector<int64_t> Block::offsets(std::span<const int64_t> strides) const {
  std::vector<int64_t> all(lanes);
  int64_t run = 1;
  for (auto axis = std::ssize(row); axis >= 0; --axis) {
    const int64_t end = axis > 0 ? run * row[axis - 1] : lanes;
    for (int64_t i = run; i < end; ++i) all[i] = all[i - run] + strides[loop + axis];
    run = end;
  }
  return all;
}

int block_lanes_within(int64_t stretch, int most_lanes, int row_lanes) {
  const int vector_lanes = most_lanes / max_width;
  int best = row_lanes;
  int64_t least = std::numeric_limits<int64_t>::max();
  for (int steps = most_lanes / row_lanes; steps > 0; --steps) {
    if (stretch % steps != 0) continue;
    const int lanes = steps * row_lanes;
    const auto vectors =
        static_cast<int>(std::bit_ceil(static_cast<unsigned>(ceil_div(lanes, vector_lanes))));
    const int64_t cycles = stretch / steps * (4 + vectors) * (lanes == vectors * vector_lanes ? 2 : 3);
    if (cycles >= least) continue;
    least = cycles;
    best = lanes;
  }
  return best;
}

}  // namespace weft::cpu
