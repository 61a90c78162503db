#include "backends/cpu/run/threads.hpp"
#include "cpu/support.hpp"
#include "ir/analysis.hpp"
#include "weft/error.hpp"

namespace weft::cpu::testing {
namespace {

using ir::Expr;
using ir::Op;

WEFT_TARGET_SUITE(Regions);

// Mostly one loop, shifted, and sometimes turned round, spread out or joined by another.
Expr random_place(Example& e, const ir::Exprs& loops, Expr own) {
  const int64_t extent = e.extent(own);
  Expr place = e.below(5) == 0 ? extent - own : own * e.pick({1, 1, 1, 2});
  if (e.below(5) == 0) place = place + loops[e.below(std::ssize(loops))];
  return place + e.pick<int64_t>({0, 1, -1, -e.below(extent + 1)});
}

Expr random_piece(Example& e, const ir::Exprs& loops, DType dtype) {
  Shape shape;
  ir::Exprs subscripts;
  for (const Expr loop : loops) {
    const bool is_whole = e.below(2) == 0;
    shape.push_back(is_whole ? e.extent(loop) : 1 + e.below(e.extent(loop)));
    subscripts.push_back(is_whole ? loop : random_place(e, loops, loop));
  }
  return e.read(e.input({dtype, shape}), subscripts, {.padded = true});
}

TEST_P(Regions, JoinsAndPaddingsMatchTheReferenceOnAnyNumberOfThreads) {
  const int threads = thread_count();
  for (int seed = 0; seed < 150; ++seed) {
    Example e(seed);
    set_thread_count(e.pick({1, 3}));
    const DType dtype = e.pick({float32, float32, float64, int64, bfloat16});
    ir::Exprs loops;
    if (seed % 10 == 0) loops = {e.loop(20'000 + e.below(100))};
    for (int64_t i = 0, rank = loops.empty() ? 1 + e.below(3) : 0; i < rank; ++i)
      loops.push_back(e.loop(i == 1 ? e.pick({2, 9, 64, 150, 300}) : e.pick({2, 3, 7, 20})));
    Expr value = random_piece(e, loops, dtype);
    for (int64_t parts = e.below(4); parts > 0; --parts) {
      const Expr loop = loops[e.below(std::ssize(loops))], place = random_place(e, loops, loop);
      const Expr condition =
          apply(e.pick({Op::lt, Op::le, Op::eq, Op::ne}), place, e.builder.integer(e.below(e.extent(loop))));
      const Expr other = e.below(4) == 0 ? cast(place, value.dtype()) : random_piece(e, loops, dtype);
      value =
          e.below(3) == 0 ? value + other * cast(condition, value.dtype()) : select(condition, value, other);
    }
    if (loops.size() > 1 && e.below(4) == 0) {
      value = e.builder.reduce(Op::add, {loops.back()}, value);
      loops.pop_back();
    }
    e.finish(loops, {value});
    EXPECT_TRUE(e.matches_reference(1e-6)) << "seed " << seed;
  }
  set_thread_count(threads);
}

TEST_P(Regions, WindowsSlideOverBothEndsOfARow) {
  for (int seed = 0; seed < 120; ++seed) {
    Example e(seed);
    const DType dtype = e.pick({float32, float64, int32, int64});
    const int64_t stride = e.pick({1, 2, 2, 3}), length = 2 + e.below(150);
    const Expr row = e.loop(3), i = e.loop(1 + length / stride + e.below(20)), tap = e.loop(2 + e.below(40));
    const Expr value =
        e.read(e.input({dtype, {2, length}}), {row, i * stride + tap - e.below(40)}, {.padded = true});
    e.finish({row, i}, {e.builder.reduce(Op::add, {tap}, value)});
    EXPECT_TRUE(e.matches_reference()) << "seed " << seed;
  }
}

TEST_P(Regions, TheAxesBehindAJoinAreOneLoop) {
  Example e;
  const Expr i = e.loop(9), j = e.loop(50), k = e.loop(3);
  const auto part = [&](int64_t rows, Expr row) {
    return e.read(e.input({float32, {rows, 50, 3}}), {row, j, k}, {.padded = true});
  };
  const Expr first = part(4, i), joined = select(i < 4, first, part(5, i - 4));
  ir::Node node = e.builder.finish({i, j, k}, {joined}, {{float32, {9, 50, 3}}});
  EXPECT_EQ(ir::coalesce_loops(node.operation)->nest()->extents, (Shape{9, 150}));
  e.finish(std::move(node));
  EXPECT_TRUE(e.matches_reference());
}

TEST_P(Regions, AnIndexIsCheckedEvenWhereItsSideIsNotChosen) {
  Example e;
  const Expr i = e.loop(4);
  const Expr given = e.read(e.input(int64, {0, 1, 0, 9}), {i});
  const Expr picked = e.read(e.input({float32, {2}}), {apply(Op::check_index, given, e.builder.integer(2))});
  e.finish({i}, {select(i < 2, picked, 0.0)});
  EXPECT_THROW(e.run(), IndexError);
}

}  // namespace
}  // namespace weft::cpu::testing
