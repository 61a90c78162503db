#include <gmock/gmock.h>

#include "backends/cpu/run/threads.hpp"
#include "cpu/support.hpp"

namespace weft::cpu::testing {
namespace {

using ir::Expr;
using ir::Exprs;
using ir::Op;

WEFT_TARGET_SUITE(Products);

Exprs shuffled(Example& example, Exprs loops) {
  for (int64_t i = std::ssize(loops) - 1; i > 0; --i) std::swap(loops[i], loops[example.below(i + 1)]);
  return loops;
}

void build_random_product(Example& e) {
  int64_t budget = 150'000;
  const auto axis = [&](std::initializer_list<int64_t> extents) {
    const int64_t extent = std::min(e.pick(extents), budget);
    budget /= extent;
    return e.loop(extent);
  };
  const DType stored = e.pick({float32, float32, float32, float64, float64, float16, bfloat16});
  const Expr batch = axis({1, 1, 1, 3});
  const Expr outer_k = axis({1, 1, 1, 1, 2});
  const Expr outer_m = axis({1, 1, 1, 1, 2});
  const Expr n = axis({1, 2, 3, 10, 16, 31, 64, 100, 150, 290});
  const Expr k = axis({1, 2, 3, 9, 16, 35, 70, 300});
  const Expr m = axis({1, 2, 5, 8, 14, 33, 100, 270});
  const Expr a = e.read_new(stored, e.below(2) == 0 ? Exprs{batch, outer_m, m, outer_k, k}
                                                    : shuffled(e, {batch, outer_m, m, outer_k, k}));
  const Expr b = e.read_new(stored, shuffled(e, {e.below(3) == 0 ? e.loop(1) : batch, n, outer_k, k}));
  const Expr sum = e.builder.reduce(Op::add, {outer_k, k}, a * b);
  const Exprs domain = e.below(3) > 0 ? Exprs{batch, outer_m, m, n} : shuffled(e, {batch, outer_m, m, n});
  if (e.below(3) == 0) return e.finish(domain, {sum}, {stored});
  const Expr shifted = sum + e.read_new(stored, {n}) * e.read_new(stored, {m}) + cast(batch, sum.dtype());
  e.finish(domain, {apply(Op::relu, shifted), shifted > 0}, {stored, bool_});
}

TEST_P(Products, OfAnyShapeAndLayoutAreExactOnSmallFractions) {
  int tiled = 0;
  for (uint64_t seed = 0; seed < 250; ++seed) {
    Example example(seed);
    build_random_product(example);
    ASSERT_TRUE(example.matches_reference()) << "seed " << seed;
    tiled += example.plan().find("product") != std::string::npos ? 1 : 0;
  }
  EXPECT_GT(tiled, 50);
}

// The matrix lies in a larger array, at an offset that comes from data.
void build_thin_product(Example& e) {
  const DType stored = e.pick({float32, float64, float16, bfloat16});
  const bool is_by_rows = e.below(2) == 0;
  const int64_t run = e.pick({64, 65, 100, 257}), across = e.pick({4, 7, 16, 35}) + (is_by_rows ? 12 : 0);
  const int64_t height = itemsize(stored) == 2 ? across + 9 : (1 << 19) / run;
  const Expr batch = e.loop(e.pick({1, 1, 2})),
             m = e.loop(e.pick({1, 1, 2, 3, 4, 5, 6}) + (is_by_rows ? 0 : e.pick({0, 9})));
  const Expr n = e.loop(is_by_rows ? run : across), k = e.loop(is_by_rows ? across : run);
  const Expr first = e.below(2) == 0 ? e.builder.integer(3) : e.read(e.input({int64, {}}, 0, 5), {});
  const Expr b =
      e.read(e.input({stored, {height, run}}), {first + batch + (is_by_rows ? k : n), is_by_rows ? n : k});
  const Expr a = e.read_new(e.below(2) == 0 ? stored : compute_type(stored), shuffled(e, {batch, m, k}));
  const Expr sum = e.builder.reduce(Op::add, {k}, a * b);
  const Exprs domain = e.below(3) > 0 ? Exprs{batch, m, n} : shuffled(e, {batch, m, n});
  e.finish(domain, {e.below(2) == 0 ? sum : apply(Op::relu, sum + e.read_new(stored, {n}))});
}

TEST_P(Products, OfAFewRowsAreExactOnSmallFractions) {
  int thin = 0;
  for (uint64_t seed = 0; seed < 100; ++seed) {
    Example example(seed);
    build_thin_product(example);
    ASSERT_TRUE(example.matches_reference()) << "seed " << seed;
    thin += example.plan().find("thin product") != std::string::npos ? 1 : 0;
  }
  EXPECT_GT(thin, 70);
}

TEST_P(Products, OfAFewRowsSumLongDepthsAccuratelyAndAlikeOnAnyNumberOfThreads) {
  for (const bool is_by_rows : {false, true}) {
    Example e;
    const int64_t depth = 9001, width = 300;
    const Expr row = e.loop(2), column = e.loop(width), k = e.loop(depth);
    const Expr a = e.read(e.input({float32, {2, depth}}, 0, 99999), {row, k});
    const Expr b = is_by_rows ? e.read(e.input({float32, {depth, width}}, 0, 99999), {k, column})
                              : e.read(e.input({float32, {width, depth}}, 0, 99999), {column, k});
    e.finish({row, column}, {e.builder.reduce(Op::add, {k}, a * b)});
    set_thread_count(1);
    EXPECT_TRUE(e.matches_reference(3e-6));
    const std::vector<std::byte> alone = e.run()[0].bytes;
    set_thread_count(3);
    EXPECT_TRUE(e.run()[0].bytes == alone);
    EXPECT_THAT(e.plan(), ::testing::ContainsRegex("(portable|thin product).* 3 thread"));
  }
}

TEST_P(Products, UpdateTheirWeightsInPlace) {
  Example e;
  const Expr row = e.loop(70), column = e.loop(333), sample = e.loop(40);
  const Expr gradient = e.builder.reduce(
      Op::add, {sample}, e.read_new(float32, {sample, row}) * e.read_new(float32, {sample, column}));
  const ir::ValueId weights = e.input({float32, {70, 333}});
  const ir::ValueId moments = e.input({float32, {70, 333}});
  const Expr moment = e.read(moments, {row, column}) * 0.5 + gradient;
  e.finish({row, column}, {moment, e.read(weights, {row, column}) - moment / 4});
  e.replace(moments, 0);
  e.replace(weights, 1);
  EXPECT_TRUE(e.matches_reference());
  EXPECT_THAT(e.plan(), ::testing::HasSubstr("product"));
}

TEST_P(Products, GiveTheSameBitsOnAnyNumberOfThreads) {
  Example e;
  const Expr row = e.loop(90), column = e.loop(200), k = e.loop(600);
  const Expr a = e.read(e.input({float32, {90, 600}}, -99999, 99999), {row, k});
  const Expr b = e.read(e.input({float32, {200, 600}}, -99999, 99999), {column, k});
  e.finish({row, column}, {apply(Op::sin, e.builder.reduce(Op::add, {k}, a * b))});
  set_thread_count(1);
  const std::vector<std::byte> alone = e.run()[0].bytes;
  for (const int threads : {2, 5, 8}) {
    set_thread_count(threads);
    EXPECT_TRUE(e.run()[0].bytes == alone) << e.plan();
    EXPECT_THAT(e.plan(), ::testing::Not(::testing::HasSubstr(" 1 thread")));
  }
}

}  // namespace
}  // namespace weft::cpu::testing
