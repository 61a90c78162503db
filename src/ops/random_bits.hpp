// Random values as expressions, for nests that draw them where they are used.
#pragma once

#include "ops/view.hpp"
#include "tensor/apply.hpp"

namespace weft::detail {

/// Takes one draw, and gives the state of a new stream that it seeds.
Tensor branched_random_state();

/// While it lives, this thread draws from that state and not from the global one.
class DrawingFrom {
 public:
  explicit DrawingFrom(const Variable& state);
  DrawingFrom(const DrawingFrom&) = delete;
  DrawingFrom& operator=(const DrawingFrom&) = delete;
  ~DrawingFrom();
};

/// Takes one draw from the stream, for work on `device`, and gives its int64 key. The key differs
/// between the elements of a vmap. The nest reads the random state, which is never placed.
ir::Expr draw_key(TensorNest& nest, Device device);

/// 64 bits, independent for each key of `draw_key` and each position.
ir::Expr random_word(ir::Expr key, ir::Expr position);

/// A random word as a float32 or float64 in [0, 1).
ir::Expr unit_interval(ir::Expr word, DType dtype);

/// Where a shuffle of [0, n) sends `position`, which is in that range. Each int64 `key`, random or not, gives
/// a shuffle of its own. About a hundred integer operations, with no loop, table or division.
ir::Expr shuffled(ir::Expr key, ir::Expr position, int64_t n);

}  // namespace weft::detail
