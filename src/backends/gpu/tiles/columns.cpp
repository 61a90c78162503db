#include "backends/gpu/tiles/columns.hpp"

namespace weft::gpu {
namespace {

// Among the four.
Value quad_lane() { return field(thread(), 1, 4); }

Value exchanged(KernelBuilder& b, const Value& value, int distance) {
  const auto dtype =
      value->type == Scalar::float32 ? float32 : (value->type == Scalar::int64 ? int64 : int32);
  const Value sent = b.let(scalar_of(dtype), value);
  return b.let(value->type,
               convert(value->type, Value({Expression::Shuffle{distance, dtype}, scalar_of(dtype), {sent}})));
}

// What the thread has that is so many lanes further, round the four.
Value rotated(KernelBuilder& b, const Value& value, int64_t lanes) {
  if (lanes % 2 == 0) return lanes == 0 ? value : exchanged(b, value, 2);
  const Value near = exchanged(b, value, 1), far = exchanged(b, value, 3);
  return b.let(choose((quad_lane() & 1) == (lanes == 1 ? 0 : 1), near, far));
}

}  // namespace

Tile shifted_columns(KernelBuilder& b, const Tile& rows, int64_t width, int64_t shift,
                     const FragmentAxis& columns, bool pads) {
  const Value zero = literal({}, rows.values[0]->type);
  Tile found{{2, columns.tiled.steps, 1}};
  for (const Point& point : points_within(found.steps)) {
    // The column that the first of the four threads takes, and where that lies.
    const int64_t first = point[1] / 2 * 8 + point[1] % 2 + shift, step = (first >> 3) * 2 + (first & 1),
                  lanes = (first & 7) / 2;
    const auto held = [&](int64_t at) {
      return at >= 0 && at < rows.steps[1] ? rows.at({point[0], static_cast<int>(at), 0}) : zero;
    };
    if (first + 6 < 0 || first >= width) {
      found.values.push_back(zero);
      continue;
    }
    Value value = rows.at({point[0], 0, 0});
    if (width > 1)
      value = rotated(
          b, lanes == 0 ? held(step) : b.let(choose(quad_lane() < lanes, held(step + 2), held(step))), lanes);
    if (pads && (first < 0 || first + 6 >= width)) {
      const Value column = columns.indices[point[1]] + shift;
      value = b.let(choose(-1 < column && column < width, value, zero));
    }
    found.values.push_back(value);
  }
  return found;
}

Tile one_column(KernelBuilder& b, const Tile& rows, int64_t width, int64_t column) {
  if (width == 1) return rows;
  Tile found{{2, 1, 1}};
  for (int row = 0; row < 2; ++row) {
    Value value = rows.at({row, static_cast<int>(column / 8 * 2 + column % 2), 0});
    for (const int bit : {1, 2}) {
      const Value other = exchanged(b, value, bit);
      value = b.let(choose((quad_lane() & bit) == (column % 8 / 2 & bit), value, other));
    }
    found.values.push_back(value);
  }
  return found;
}

}  // namespace weft::gpu
