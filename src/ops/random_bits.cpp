#include "ops/random_bits.hpp"

#include <algorithm>
#include <bit>

#include "ops/memo.hpp"
#include "tensor/context.hpp"
#include "tensor/random_state.hpp"
#include "weft/random.hpp"

namespace weft::detail {
namespace {

using ir::Expr;
using ir::Op;

// Odd multipliers whose bits look random: the fractions of the golden ratio and of the root of 3.
constexpr uint64_t golden = 0x9e3779b97f4a7c15;
constexpr uint64_t root_three = 0xbb67ae8584caa73b;

Expr shifted_right(Expr value, int64_t count) {
  return apply(Op::shift_right, value, value.builder->integer(count));
}

Expr low_bits(Expr value, int64_t count) { return value & value.builder->integer((int64_t{1} << count) - 1); }

/// Moves `place` around a ring of `length` places, by an amount that `seed` decides.
Expr rotated(Expr place, Expr length, Expr seed) {
  const Expr spread = seed * golden;
  const Expr mixed = apply(Op::bit_xor, spread, shifted_right(spread, 32)) * root_three;
  const Expr moved = place + shifted_right(low_bits(shifted_right(mixed, 33), 31) * length, 31);
  return select(moved < length, moved, moved - length);
}

thread_local const Variable* own_state = nullptr;

/// The state before this draw.
Tensor advance_state(Device device) {
  const RandomTurn turn = random_turn();
  const Variable state = own_state != nullptr ? *own_state : random::state();
  const Tensor before = state.value();
  const auto count_one = [](InputNest& nest) {
    const Expr i = nest.loop(2);
    return nest.store({i}, nest.at(0, {i}) + i, {int64, {2}});
  };
  MemoKey key{};
  state.assign(memoised("random", {&before, 1}, key, count_one, {.placement = Placement{device}}));
  return before;
}

}  // namespace

DrawingFrom::DrawingFrom(const Variable& state) { own_state = &state; }
DrawingFrom::~DrawingFrom() { own_state = nullptr; }

Expr draw_key(TensorNest& nest, Device device) {
  const Tensor state = advance_state(device);
  const Expr seed = nest.at(state, {nest.integer(0)});
  const Expr draw = nest.at(state, {nest.integer(1)});
  const Tensor* lane = current_lane();
  const Expr element = lane != nullptr ? nest.at(*lane, {}) : nest.integer(0);
  // The generator's key is narrower than a seed, so the seed also moves the counter.
  return apply(Op::random, seed, seed * root_three + element * golden + draw);
}

Tensor branched_random_state() {
  const Tensor state = advance_state(random_state().device());
  TensorNest nest("random");
  const Expr i = nest.loop(2), seed = nest.at(state, {nest.integer(0)});
  const Expr fresh = apply(Op::random, seed, seed * root_three + nest.at(state, {nest.integer(1)}));
  return nest.run({i}, select(i == 0, fresh, nest.integer(0)), {int64, {2}});
}

// Draws that meet on the generator's narrow key still start from different counters.
Expr random_word(Expr key, Expr position) { return apply(Op::random, key, key * golden + position); }

Expr unit_interval(Expr word, DType dtype) {
  if (dtype == float64) return cast(low_bits(shifted_right(word, 11), 53), float64) * 0x1p-53;
  return cast(cast(low_bits(shifted_right(word, 40), 24), int32), float32) * 0x1p-24;
}

// The positions fill a nearly square grid, row by row, and the last row may be short. Rounds take turns to
// rotate every column and every row, each by its own amount. A rotation is a bijection whatever its length,
// so no position ever leaves the range.
Expr shuffled(Expr key, Expr position, int64_t n) {
  if (n < 2) return position;
  ir::Builder& builder = *position.builder;
  const auto bits = static_cast<int64_t>(std::bit_width(static_cast<uint64_t>(n - 1)));
  const int64_t column_bits = std::max<int64_t>(bits / 2, 1);
  const int64_t width = int64_t{1} << column_bits;
  const int64_t full_rows = n / width;
  const int64_t rest = n % width;
  // Two positions stay in step through a pair of rounds once in about sqrt(n) times.
  const int64_t pairs = std::clamp<int64_t>(ceil_div(24, bits), 3, 12);

  const Expr secret = random_word(key, builder.integer(0));
  Expr row = shifted_right(position, column_bits);
  Expr column = low_bits(position, column_bits);
  Expr height = builder.integer(full_rows);
  Expr length = builder.integer(width);
  for (uint64_t pair = 0; pair < static_cast<uint64_t>(pairs); ++pair) {
    if (rest > 0) height = cast(column < rest, int64) + full_rows;
    row = rotated(row, height, column + (secret + 2 * pair * root_three));
    if (rest > 0) length = select(row < full_rows, builder.integer(width), builder.integer(rest));
    column = rotated(column, length, row + (secret + (2 * pair + 1) * root_three));
  }
  return row * width + column;
}

}  // namespace weft::detail
