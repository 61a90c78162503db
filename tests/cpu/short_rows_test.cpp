// Blocks that hold several short rows, and the shuffles that read them.
#include <algorithm>

#include "backends/cpu/run/threads.hpp"
#include "backends/cpu/simd/kernels.hpp"
#include "cpu/support.hpp"

namespace weft::cpu::testing {
namespace {

using ir::Expr;
using ir::Op;

WEFT_TARGET_SUITE(RowsInBlocks);

// The rows keep their place. Their axes are reordered, dropped, reversed, spread out or shifted past an end.
Expr read_within_rows(Example& e, const ir::Exprs& loops, DType dtype, Expr tap) {
  ir::Exprs order = loops;
  if (e.below(3) == 0) std::reverse(order.begin() + 1, order.end());
  Shape shape;
  ir::Exprs subscripts;
  for (const Expr loop : order) {
    const int64_t extent = e.extent(loop), way = e.below(loop.id == loops[0].id ? 20 : 7);
    if (way == 0) continue;
    shape.push_back(way == 1 ? 2 * extent : way == 2 ? std::max<int64_t>(extent - 1, 1) : extent);
    subscripts.push_back(way == 1   ? loop * 2 + tap - 1
                         : way == 2 ? loop - e.below(3)
                         : way == 3 ? extent - 1 - loop
                                    : loop);
  }
  return e.read(e.input({dtype, shape}), subscripts, {.padded = true});
}

TEST_P(RowsInBlocks, MatchTheReferenceAndGiveTheSameBitsOnAnyNumberOfThreads) {
  const int threads = thread_count();
  int in_rows = 0;
  for (int seed = 0; seed < 120; ++seed) {
    Example e(seed);
    const DType dtype = e.pick({float32, float32, float64, int32, int64, bfloat16, uint8});
    ir::Exprs loops{e.loop(seed % 20 == 0 ? 4001 : 2 + e.below(90))};
    for (int64_t rank = 1 + e.below(2); rank > 0; --rank) loops.push_back(e.loop(e.pick({2, 3, 5, 6})));
    const bool reduces = e.below(3) == 0;
    const Expr tap = reduces ? e.loop(e.pick({2, 3, 7})) : e.builder.integer(e.below(3));
    Expr value = read_within_rows(e, loops, dtype, tap);
    const Expr other = read_within_rows(e, loops, dtype, tap), place = loops[e.below(std::ssize(loops))];
    value = select(loops.back() < 1 + e.below(2), value, other) + cast(place * 2 + loops[1], value.dtype());
    if (is_floating(dtype)) value = apply(Op::sin, value);
    e.finish(loops, {reduces ? e.builder.reduce(e.pick({Op::add, Op::max}), {tap}, value) : value});
    set_thread_count(1);
    EXPECT_TRUE(e.matches_reference(1e-5)) << "seed " << seed;
    in_rows += e.plan().find("and its rows") != std::string::npos ? 1 : 0;
    const std::vector<double> alone = values_of(e.run()[0]);
    set_thread_count(3);
    EXPECT_EQ(values_of(e.run()[0]), alone) << "seed " << seed;
  }
  set_thread_count(threads);
  if (simd_target().narrow_lanes >= 8) {
    EXPECT_GT(in_rows, 30);
  }
}

TEST_P(RowsInBlocks, AColumnIsReadAtAnyStride) {
  for (const DType dtype : {float32, int64, float16, bool_}) {
    for (int64_t stride = -9; stride <= 9; ++stride) {
      Example e(stride + 9);
      const int64_t count = 2 + e.below(300), span = std::abs(stride) * (count - 1);
      const Expr i = e.loop(count);
      e.finish({i}, {e.read(e.input({dtype, {span + 1}}), {i * stride + (stride < 0 ? span : 0)})});
      EXPECT_TRUE(e.matches_reference()) << "stride " << stride;
    }
  }
}

}  // namespace
}  // namespace weft::cpu::testing
