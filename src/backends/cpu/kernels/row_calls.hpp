// Named calls whose kernels take any block of rows alone, so that they can join a chain. They are for
// float32; other types, and shapes that would leave the vectors nearly empty, run in other ways.
#pragma once

#include <optional>

#include "backends/cpu/run/routine.hpp"

namespace weft::cpu {

/// How a named call's operands divide into rows, if its kernel can take any block of them alone.
struct CallRows {
  int64_t count = 0;         // 0 if it cannot
  size_t shared_inputs = 0;  // how many of the last inputs every row reads whole
};

struct RowCall {
  CallRows rows;
  double vectors;        // of work,
  double Costs::* cost;  // and what each takes
  DividedPtr (*make)(const PlacedNest& placed, double cycles, Resources& resources);

  double cycles(const Target& target) const { return vectors * target.costs.*cost; }
};

/// Each is nothing unless the operation is of its kind.
std::optional<RowCall> softmax_call(const ir::Operation& operation);
std::optional<RowCall> max_pool_call(const ir::Operation& operation);
std::optional<RowCall> convolution_call(const ir::Operation& operation);

/// Any of those.
std::optional<RowCall> row_call(const ir::Operation& operation);

}  // namespace weft::cpu
