#include <gmock/gmock.h>

#include <array>
#include <cstdlib>
#include <functional>
#include <limits>

#include "backends/cpu/run/threads.hpp"
#include "cpu/support.hpp"
#include "weft/weft.hpp"

namespace weft::cpu::testing {
namespace {

using ir::Expr;
using ir::Exprs;
using ir::Op;
using ::testing::HasSubstr;

WEFT_TARGET_SUITE(Pairs);

constexpr int forward_terms = 8, terms = 13;

Expr reduce_term(int term, Expr k, Expr t, Expr y, Expr g) {
  const auto sum = [&](Expr body) { return k.builder->reduce(Op::add, {k}, body); };
  switch (term) {
    case 0: return sum(apply(Op::abs, t));
    case 1: return sum(t * t);
    case 2: return sum(apply(Op::exp, t - y));
    case 3: return k.builder->reduce(Op::max, {k}, t);
    case 4: return k.builder->reduce(Op::min, {k}, t);
    case 5: return k.builder->reduce(Op::max, {k}, apply(Op::abs, t));
    case 6: return sum(select(t < y, 0.0, t.like(1)));
    case 7: return sum(select(y < t, 0.0, t.like(1)));
    case 8: return sum(select(t > 0, g, select(t < 0, -g, 0.0)));
    case 9: return sum(apply(Op::scale, g, t) + apply(Op::scale, g, t));
    case 10: return sum(apply(Op::chain, g, apply(Op::exp, t - y)));
    case 11: return sum(select(t < y, 0.0, g));
    default: return sum(select(y < t, 0.0, g));
  }
}

double tolerance(int term) { return term == 2 ? 1e-5 : term == 10 ? 2e-3 : 0; }

// `operand` makes a read along two loops.
template <class MakeOperand>
Expr build_term(Example& e, int term, Expr i, Expr j, Expr k, const MakeOperand& operand) {
  const bool is_forward = term < forward_terms;
  const Expr u = operand(k, j);
  const Expr v = operand(i, is_forward ? k : j);
  const Expr y = operand(i, is_forward ? j : k);
  const Expr g = operand(i, k);
  return reduce_term(term, k, e.pick({u + v, u - v, v - u}), y, g);
}

TEST_P(Pairs, OfAnyShapeAndLayoutMatchTheReference) {
  for (int term = 0; term < terms; ++term) {
    int tiled = 0;
    for (uint64_t seed = 0; seed < 12; ++seed) {
      Example e(seed * terms + term);
      const DType dtype = e.pick({float32, float32, float64});
      const auto [rows, columns, depth] = e.pick<std::array<int64_t, 3>>(
          {{33, 61, 19}, {7, 301, 9}, {11, 29, 263}, {271, 31, 5}, {2, 3, 2}, {301, 4, 133}, {16, 64, 32}});
      const Expr batch = e.loop(e.pick({1, 1, 2}));
      const Expr i = e.loop(rows), j = e.loop(columns), k = e.loop(depth);
      const Expr total = build_term(e, term, i, j, k, [&](Expr a, Expr b) {
        return e.read_new(dtype, e.pick<Exprs>({{batch, a, b}, {batch, b, a}, {a, b, batch}, {a, b}}));
      });
      e.finish(e.pick<Exprs>({{batch, i, j}, {batch, i, j}, {j, batch, i}}),
               {e.below(2) == 0 ? total : total * 2 + e.read_new(dtype, {j})});
      ASSERT_TRUE(e.matches_reference(tolerance(term))) << "term " << term << ", seed " << seed;
      tiled += e.plan().find("pairs") != std::string::npos ? 1 : 0;
    }
    EXPECT_GE(tiled, 3) << "term " << term;
  }
}

// Exact in float32, so that comparisons fall as the reference's do.
Expr random_term(Example& e, const std::function<Expr()>& leaf, int depth) {
  if (depth == 0) return leaf();
  const Expr a = random_term(e, leaf, depth - 1), b = random_term(e, leaf, static_cast<int>(e.below(depth)));
  switch (e.below(7)) {
    case 0: return a + b;
    case 1: return a - b;
    case 2: return apply(Op::abs, a - b);
    case 3: return apply(e.pick({Op::max, Op::min}), a, b);
    case 4: return a * leaf();
    case 5: return select(a < b, leaf(), leaf());
    default: return select(a == b, a, -b);
  }
}

TEST_P(Pairs, OfAnyTermMatchTheReference) {
  int tiled = 0;
  constexpr int examples = 100;
  for (uint64_t seed = 0; seed < examples; ++seed) {
    Example e(seed);
    const DType dtype = e.pick({float32, float32, float64, int32, int64});
    const auto [rows, columns, depth] =
        e.pick<std::array<int64_t, 3>>({{33, 70, 19}, {20, 37, 131}, {271, 21, 9}, {24, 64, 65}});
    const Expr i = e.loop(rows), j = e.loop(columns), k = e.loop(depth);
    const auto read = [&](const Exprs& loops) {
      return e.builder.cast(e.read_new(e.pick({dtype, dtype, dtype, bool_, int64}), loops), dtype);
    };
    const auto leaf = [&] {
      if (e.below(12) == 0) return e.builder.cast(e.pick({i, j, k}) < e.builder.integer(9), dtype);
      return read(e.pick<Exprs>({{i, k}, {k, i}, {j, k}, {k, j}, {i, j}, {j, i}, {k}, {i}, {j}}));
    };
    const Expr rest = random_term(e, leaf, static_cast<int>(e.below(3)));
    const Expr term = select(read({i, k}) < rest, read({j, k}), random_term(e, leaf, 1));
    e.finish({i, j}, {e.builder.reduce(e.pick({Op::add, Op::max, Op::min}), {k}, term)});
    ASSERT_TRUE(e.matches_reference(1e-4)) << "seed " << seed;
    tiled += e.plan().find("pairs") != std::string::npos ? 1 : 0;
  }
  EXPECT_GT(tiled, examples / 2);
}

TEST_P(Pairs, OfOneOperationMatchTheReference) {
  uint64_t seed = 0;
  for (const Op combine : {Op::add, Op::max, Op::min}) {
    for (const Op inner : {Op::add, Op::sub, Op::mul, Op::max}) {
      for (int form = 0; form < 4; ++form) {
        Example e(seed++);
        const DType dtype = e.pick({float32, float64});
        const Expr i = e.loop(29), j = e.loop(e.pick({71, 90, 128})), k = e.loop(67);
        const Expr a = e.read_new(dtype, {i, k}), b = e.read_new(dtype, {k, j});
        const Expr t = form % 2 == 0 ? apply(inner, a, b) : apply(inner, b, a);
        e.finish({i, j}, {e.builder.reduce(combine, {k}, form < 2 ? t : apply(Op::abs, t))});
        EXPECT_TRUE(e.matches_reference()) << "seed " << seed;
      }
    }
  }
}

TEST_P(Pairs, PackAOneSidedDifferenceWhole) {
  Example e;
  const Expr i = e.loop(37), j = e.loop(61), k = e.loop(45);
  const Expr t = e.read_new(float32, {k, j}) - e.read_new(float32, {k});
  const Expr term = select(t < e.read_new(float32, {i, j}), 0.0, e.read_new(float32, {i, k}));
  e.finish({i, j}, {e.builder.reduce(Op::add, {k}, term)});
  EXPECT_TRUE(e.matches_reference());
  EXPECT_THAT(e.plan(), HasSubstr("pairs"));
}

TEST_P(Pairs, PackGatheredOperandsAndCheckTheirIndices) {
  for (const int64_t highest : {49, 50}) {
    Example e;
    const Expr i = e.loop(300), j = e.loop(70), k = e.loop(40);
    const ir::ValueId points = e.input({float32, {50, 40}});
    const auto chosen = [&](Expr loop, int64_t low) {
      const Expr index = e.read(e.input({int64, {e.extent(loop)}}, low, highest), {loop});
      return e.read(points, {apply(Op::check_index, index, e.builder.integer(50)), k});
    };
    const Expr a = chosen(i, 45), b = chosen(j, 0);
    e.finish({i, j}, {e.builder.reduce(Op::add, {k}, apply(Op::abs, a - b))});
    if (highest == 50) {
      EXPECT_THROW(e.run(), IndexError);
    } else {
      EXPECT_TRUE(e.matches_reference());
    }
    EXPECT_THAT(e.plan(), HasSubstr("pairs"));
  }
}

TEST_P(Pairs, YieldToTheInterpreterIfTheCostsSaySo) {
  Example e;
  const Expr i = e.loop(40), j = e.loop(70), k = e.loop(40);
  e.finish({i, j},
           {e.builder.reduce(Op::max, {k}, e.read_new(float32, {i, k}) + e.read_new(float32, {k, j}))});
  EXPECT_TRUE(e.matches_reference());
  EXPECT_THAT(e.plan(), HasSubstr("pairs"));
  setenv("WEFT_COSTS", "block_start=1e9", 1);
  EXPECT_TRUE(e.matches_reference());
  unsetenv("WEFT_COSTS");
  EXPECT_THAT(e.plan(), HasSubstr("interpreter"));
}

TEST_P(Pairs, KeepNaNAndInfinities) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  for (int example = 0; example < 2 * terms; ++example) {
    Example e(example);
    const int term = example / 2;
    const DType dtype = example % 2 == 0 ? float32 : float64;
    const Expr i = e.loop(23), j = e.loop(61), k = e.loop(131);
    const Expr total = build_term(e, term, i, j, k, [&](Expr a, Expr b) {
      std::vector<double> values(e.extent(a) * e.extent(b));
      for (double& value : values) {
        value = e.below(300) == 0 ? e.pick({infinity, -infinity, std::numeric_limits<double>::quiet_NaN()})
                                  : static_cast<double>(e.below(5) - 2) / 2;
      }
      return e.read(e.input(dtype, values), {a * e.builder.integer(e.extent(b)) + b});
    });
    e.finish({i, j}, {total});
    EXPECT_TRUE(e.matches_reference(tolerance(term))) << "example " << example;
    EXPECT_THAT(e.plan(), HasSubstr("pairs")) << "example " << example;
  }
}

TEST_P(Pairs, GiveNeitherZeroASign) {
  for (int example = 0; example < 12; ++example) {
    Example e(example);
    const Expr i = e.loop(example < 6 ? 23 : 285), j = e.loop(example < 6 ? 61 : 4), k = e.loop(131);
    const Expr total = build_term(e, forward_terms, i, j, k, [&](Expr a, Expr b) {
      std::vector<double> values(e.extent(a) * e.extent(b));
      const double zero = e.pick({0.0, -0.0});
      for (double& value : values) value = e.pick({zero, zero, 1.0, -1.0});
      return e.read(e.input(float32, values), {a * e.builder.integer(e.extent(b)) + b});
    });
    e.finish({i, j}, {total});
    EXPECT_TRUE(e.matches_reference()) << "example " << example;
    EXPECT_THAT(e.plan(), HasSubstr("pairs")) << "example " << example;
  }
}

TEST_P(Pairs, TurnAGradientWithFewColumns) {
  for (int term = forward_terms; term < terms; ++term) {
    Example e(term);
    const Expr i = e.loop(285), j = e.loop(4), k = e.loop(131);
    e.finish({i, j},
             {build_term(e, term, i, j, k, [&](Expr a, Expr b) { return e.read_new(float32, {b, a}); })});
    EXPECT_TRUE(e.matches_reference(tolerance(term))) << "term " << term;
    EXPECT_THAT(e.plan(), HasSubstr("pairs: 1 x (4 x 285 x 131)")) << "term " << term;
  }
}

TEST_P(Pairs, TakeAConstantGradient) {
  for (const double otherwise : {-0.5, 0.25}) {
    Example e;
    const Expr i = e.loop(37), j = e.loop(61), k = e.loop(45);
    const Expr t = e.read_new(float32, {i, j}) - e.read_new(float32, {k, j});
    e.finish({i, j},
             {e.builder.reduce(Op::add, {k}, select(t > 0, 0.5, select(t < 0, t.like(otherwise), 0.0)))});
    EXPECT_TRUE(e.matches_reference());
    EXPECT_THAT(e.plan(), HasSubstr("pairs"));
  }
}

TEST_P(Pairs, ReplaceTheirOwnOperand) {
  Example e;
  const Expr i = e.loop(9), j = e.loop(290), k = e.loop(140);
  const ir::ValueId points = e.input({float32, {9, 290}});
  const Expr t = e.read(points, {i, j}) - e.read_new(float32, {k, j});
  e.finish({i, j}, {reduce_term(forward_terms, k, t, {}, e.read_new(float32, {i, k}))});
  e.replace(points, 0);
  EXPECT_TRUE(e.matches_reference());
  EXPECT_THAT(e.plan(), HasSubstr("pairs"));
}

TEST(PairGradients, OfFormulasAreTiled) {
  const Tensors inputs{ones({256, 64}), ones({256, 64}), ones({256, 256})};
  for (const char* text :
       {"C[i,j] := sum(k: abs(A[i,k] - B[j,k]))", "C[i,j] := sum(k: (A[i,k] - B[j,k])^2)",
        "C[i,j] := max(k: A[i,k] + B[j,k])", "C[i,j] := logsumexp(k: A[i,k] + B[j,k])",
        "C[i,j] := min(k: A[i,k] * B[j,k])", "C[i,j] := sum(k: exp(-(A[i,k] - B[j,k])^2))"}) {
    const auto gradients = compile([&](const Tensors& t) {
      return grad([&](const Tensors& own) {
        return sum(formula(text, {{"A", own[0]}, {"B", own[1]}}) * t[2]);
      })(Tensors{t[0], t[1]});
    });
    EXPECT_THAT(gradients.explain({.stage = "source"}, inputs),
                ::testing::ContainsRegex("pairs: [^\n]* x 256\\).*pairs: [^\n]* x 256\\)"))
        << gradients.explain(inputs);
  }
}

TEST_P(Pairs, GiveTheSameBitsOnAnyNumberOfThreads) {
  Example e;
  const Expr i = e.loop(91), j = e.loop(203), k = e.loop(601);
  const Expr t = e.read(e.input({float32, {91, 601}}, -99999, 99999), {i, k}) -
                 e.read(e.input({float32, {203, 601}}, -99999, 99999), {j, k});
  e.finish({i, j}, {e.builder.reduce(Op::add, {k}, t * t)});
  set_thread_count(1);
  const std::vector<std::byte> alone = e.run()[0].bytes;
  for (const int threads : {2, 5, 8}) {
    set_thread_count(threads);
    EXPECT_TRUE(e.run()[0].bytes == alone) << e.plan();
    EXPECT_THAT(e.plan(), HasSubstr("pairs"));
    EXPECT_THAT(e.plan(), ::testing::Not(HasSubstr(" 1 thread")));
  }
}

}  // namespace
}  // namespace weft::cpu::testing
