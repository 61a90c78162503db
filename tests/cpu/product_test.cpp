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
