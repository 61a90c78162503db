#include <gmock/gmock.h>

#include <array>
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
    EXPECT_THAT(e.plan(), HasSubstr("turned")) << "term " << term;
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
    EXPECT_EQ(e.plan().find("pairs") != std::string::npos, otherwise == -0.5);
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

// The patterns must keep up with the forms that the derivative rules produce.
TEST(PairGradients, OfFormulasAreTiled) {
  const Tensors inputs{ones({256, 64}), ones({256, 64}), ones({256, 256})};
  for (const char* text : {"C[i,j] := sum(k: abs(A[i,k] - B[j,k]))", "C[i,j] := sum(k: (A[i,k] - B[j,k])^2)",
                           "C[i,j] := max(k: A[i,k] + B[j,k])", "C[i,j] := logsumexp(k: A[i,k] + B[j,k])"}) {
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
