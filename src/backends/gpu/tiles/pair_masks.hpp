// Which tiles of a table its masks hide wholly, or not at all, as far as that follows from their indices.
#pragma once

#include "backends/gpu/tiles/pairs.hpp"

namespace weft::gpu {

/// A condition in a table's nest. Where its value is `hides`, a pair adds nothing to any sink.
struct PairMask {
  size_t step;
  ir::ExprId condition;
  bool hides;
};

std::vector<PairMask> masks_of(const PairsForm& form);

/// The first and the last index.
struct Interval {
  Value low, high;
};

/// Either may be false where it is not known.
struct Verdict {
  Value always, never;
};

/// Of the condition, over a tile. `values` are those of its nest, with the batch's loops bound.
Verdict verdict_on(KernelBuilder& b, const PairsForm& form, const PairMask& mask, Expressions values,
                   const Interval& rows, const Interval& columns);

}  // namespace weft::gpu
