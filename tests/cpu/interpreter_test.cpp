#include <gmock/gmock.h>

#include <cmath>
#include <limits>

#include "backends/cpu/run/threads.hpp"
#include "backends/cpu/simd/kernels.hpp"
#include "cpu/support.hpp"
#include "weft/error.hpp"

namespace weft::cpu::testing {
namespace {

using ir::Expr;
using ir::Op;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

WEFT_TARGET_SUITE(Interpreter);

TEST_P(Interpreter, LongSumsKeepTheirAccuracy) {
  for (const int64_t columns : {1, 20}) {
    Example e;
    const int64_t length = 3'000'017 / columns;
    const Expr column = e.loop(columns), k = e.loop(length);
    const Expr x = e.read(e.input(float32, std::vector(length * columns, 0.1)), {k * columns + column});
    e.finish({column},
             {e.builder.reduce(Op::add, {k}, x), e.builder.reduce(Op::add, {k}, apply(Op::abs, x))});
    for (const HostArray& sums : e.run()) EXPECT_NEAR(values_of(sums)[0] / (0.1 * length), 1, 2e-6);
  }
}

TEST_P(Interpreter, ANanWinsAMaximumWhereverItIs) {
  for (const int64_t position : {0, 17, 130, 199}) {
    Example e;
    std::vector<double> values(200, 1);
    values[position] = std::nan("");
    const Expr k = e.loop(200);
    const Expr x = e.read(e.input(float32, values), {k});
    e.finish({}, {e.builder.reduce(Op::max, {k}, x), e.builder.reduce(Op::min, {k}, x)});
    for (const HostArray& result : e.run()) EXPECT_TRUE(std::isnan(values_of(result)[0]));
  }
}

TEST_P(Interpreter, TwoArraysCanTradePlaces) {
  for (const DType dtype : {float32, int64, float16}) {
    Example e;
    const Expr i = e.loop(301);
    const ir::ValueId a = e.input({dtype, {301}}), b = e.input({dtype, {301}});
    e.finish({i}, {e.read(b, {i}), e.read(a, {i}), e.read(a, {i}) - e.read(b, {i})}, {dtype, dtype, dtype});
    e.replace(a, 0);
    e.replace(b, 1);
    EXPECT_TRUE(e.matches_reference());
  }
}

TEST_P(Interpreter, ABadIndexIsNamedAndChangesNoVariable) {
  Example e;
  std::vector<double> positions(100'000, -2);
  positions[70'000] = 41;
  positions[90'000] = 52;
  const Expr i = e.loop(100'000);
  const Expr position = apply(Op::check_index, e.read(e.input(int64, positions), {i}), e.builder.integer(3));
  const std::vector<double> ones(100'000, 1);
  const ir::ValueId variable = e.input(float32, ones);
  e.finish({i}, {e.read(variable, {i}) + e.read(e.input(float32, {5, 6, 7}), {position})});
  e.replace(variable, 0);
  EXPECT_THAT([&] { e.run(); }, ThrowsMessage<IndexError>(HasSubstr("41")));
  EXPECT_TRUE(values_of(e.latest_input(variable)) == ones);
}

TEST_P(Interpreter, DenormalsAreFlushedOnlyInside) {
  Example e;
  const Expr i = e.loop(2);
  e.finish({i}, {e.read(e.input(float32, {1e-30, 1}), {i}) * 1e-10});
  EXPECT_EQ(values_of(e.run()[0])[0], 0);
  volatile float smallest = std::numeric_limits<float>::min();
  EXPECT_GT(smallest / 2, 0);
}

TEST_P(Interpreter, IndicesCountPast32Bits) {
  if (GetParam() != simd_targets().front()) GTEST_SKIP() << "one target is enough for so long a loop";
  Example e;
  const int64_t length = (int64_t{1} << 31) + 1000;
  const Expr k = e.loop(length);
  e.finish({}, {e.builder.reduce(Op::max, {k}, k)});
  EXPECT_EQ(values_of(e.run()[0])[0], length - 1);
}

TEST_P(Interpreter, RandomBitsAreTheReferences) {
  Example e;
  const Expr i = e.loop(333);
  const Expr key = e.read(e.input({int64, {}}, 1, int64_t{1} << 62), {});
  e.finish({i}, {apply(Op::random, key, key * 77 + i), apply(Op::random, i, key)});
  EXPECT_TRUE(e.matches_reference());
}

TEST_P(Interpreter, RowsOfEveryTypeAreFoldedAlongTheirLanes) {
  for (const DType dtype : {bool_, uint8, int32, int64, float32, float64}) {
    for (const Op combine : {Op::add, Op::mul, Op::max, Op::min}) {
      if (dtype == bool_ && (combine == Op::add || combine == Op::mul)) continue;
      for (const int64_t length : {7, 16, 45, 300}) {
        Example e(length);
        const Expr i = e.loop(9), j = e.loop(length);
        // A row has few unusual elements, so that each decides its result, and products stay exact.
        const double usual = dtype == bool_ && combine == Op::max ? 0 : 1;
        std::vector<double> values(9 * length, usual);
        for (int n = 0; n < 12; ++n)
          values[e.below(9 * length)] = dtype == bool_ ? 1 - usual : e.pick({0, 3, 3, 200});
        const Expr x = e.read(e.input(dtype, values), {i * length + j});
        e.finish({i}, {cast(e.builder.reduce(combine, {j}, x), float64)});
        EXPECT_TRUE(e.matches_reference(1e-6))
            << to_string(dtype) << " " << ir::name(combine) << " " << length;
      }
    }
  }
}

TEST_P(Interpreter, HalfTypesRoundAsTheReferenceDoes) {
  std::vector<double> values{
      65519, 65520, 1e-7, 3e-8, 3.4e38, std::nan(""), -std::numeric_limits<double>::infinity()};
  for (int i = 0; i < 5000; ++i) values.push_back(1 + i / 4096.0);
  Example e;
  const Expr i = e.loop(std::ssize(values));
  const Expr x = e.read(e.input(float32, values), {i});
  e.finish({i}, {x, x, e.read(e.input(float16, values), {i}), cast(x, float16), cast(x, bfloat16)},
           {float16, bfloat16, float32, float32, float32});
  EXPECT_TRUE(e.matches_reference());
}

TEST_P(Interpreter, ReadsAcrossRowsAreTransposedInBlocks) {
  for (const DType dtype : {float32, float64, bfloat16}) {
    Example e;
    const Expr i = e.loop(301), batch = e.loop(2), j = e.loop(277);
    e.finish({i, batch, j}, {e.read_new(dtype, {batch, j, i}) - e.read_new(dtype, {i, batch, j})});
    EXPECT_TRUE(e.matches_reference());
    if (simd_target().narrow_lanes > 1) {
      EXPECT_THAT(e.plan(), HasSubstr("transposition"));
    }
  }
}

TEST_P(Interpreter, ChosenRowsAreCopiedInBlocks) {
  for (const DType dtype : {float32, float64, float16, int64, uint8, bool_}) {
    for (const int64_t width : {3, 16, 21}) {
      for (const bool has_epilogue : {false, true}) {
        Example e;
        const Expr i = e.loop(1001), j = e.loop(width);
        const Expr number = e.read(e.input({int64, {1001, 2}}, -50, 49), {i, e.builder.integer(1)});
        const Expr row = apply(Op::check_index, number, e.builder.integer(50));
        const Expr x = e.read(e.input({dtype, {50, width + 3}}), {row, j + 2});
        e.finish({i, j},
                 {has_epilogue ? apply(dtype == bool_ ? Op::max : Op::mul, x, e.read_new(dtype, {i})) : x},
                 {dtype});
        EXPECT_TRUE(e.matches_reference());
        if (!has_epilogue && simd_target().narrow_lanes > 1) {
          EXPECT_THAT(e.plan(), HasSubstr("gather"));
        }
      }
    }
  }
}

TEST_P(Interpreter, ABadRowIsNamed) {
  for (const int bad : {50, -51}) {
    Example e;
    std::vector<double> numbers(1000, 1);
    numbers[700] = bad;
    const Expr i = e.loop(1000), j = e.loop(16);
    const Expr row = apply(Op::check_index, e.read(e.input(int64, numbers), {i}), e.builder.integer(50));
    e.finish({i, j}, {e.read(e.input({float32, {50, 16}}), {row, j})});
    EXPECT_THAT([&] { e.run(); }, ThrowsMessage<IndexError>(HasSubstr(std::to_string(bad))));
  }
}

TEST_P(Interpreter, SumsGiveTheSameBitsOnAnyNumberOfThreads) {
  for (const bool along_rows : {false, true}) {
    Example e;
    const Expr i = e.loop(70), k = e.loop(3001);
    const Expr x = e.read_new(float32, along_rows ? ir::Exprs{i, k} : ir::Exprs{k, i});
    e.finish({i}, {e.builder.reduce(Op::add, {k}, apply(Op::exp, x))});
    set_thread_count(1);
    const std::vector<std::byte> alone = e.run()[0].bytes;
    set_thread_count(8);
    EXPECT_TRUE(e.run()[0].bytes == alone);
    EXPECT_THAT(e.plan(), ::testing::Not(HasSubstr(" 1 thread")));
  }
}

TEST_P(Interpreter, SmallWorkStaysOnOneThread) {
  Example e;
  const Expr i = e.loop(4096);
  e.finish({i}, {e.read_new(float32, {i}) + 1});
  EXPECT_TRUE(e.matches_reference());
  if (simd_target().narrow_lanes > 1) {
    EXPECT_THAT(e.plan(), HasSubstr(" 1 thread"));
  }
}

TEST_P(Interpreter, ScatterAddsRepeatedRows) {
  for (const DType dtype : {float32, float64, int32, int64, uint8}) {
    for (const int64_t width : {1, 3, 250}) {
      Example e;
      const Type rows{int64, {700}}, updates{dtype, {700, width}};
      e.finish({ir::make_operation(ir::ScatterAdd{}, {rows, updates}, {{dtype, {50, width}}}),
                {e.input(rows, 0, 45), e.input(updates)}});
      EXPECT_TRUE(e.matches_reference());
    }
  }
}

}  // namespace
}  // namespace weft::cpu::testing
