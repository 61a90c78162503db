#include <numbers>
#include <numeric>

#include "ops/checks.hpp"

namespace weft::testing {
namespace {

WEFT_DEVICE_SUITE(Reductions);

TEST_P(Reductions, FollowAxesAndKeepdims) {
  const Tensor v = counting({2, 3, 2});
  EXPECT_TRUE(computes(OF_X(sum(x)), v, {}, {66}));
  EXPECT_TRUE(computes(OF_X(sum(x, {.axis = {-1, 0}})), v, {3}, {14, 22, 30}));
  EXPECT_TRUE(computes(OF_X(mean(x, {.axis = 1, .keepdims = true})), v, {2, 1, 2}, {2, 3, 8, 9}));
  EXPECT_TRUE(computes(OF_X(prod(x, {.axis = 1})), v, {2, 2}, {0, 15, 480, 693}));
  EXPECT_TRUE(computes(OF_X(max(x, {.axis = {1, 2}})), v, {2}, {5, 11}));
  EXPECT_TRUE(computes(OF_X(min(x, {.axis = {0, 1}})), v, {2}, {0, 1}));
  EXPECT_TRUE(computes(OF_X(var(x, {.axis = {0, 2}})), v, {3}, {9.25, 9.25, 9.25}));
  EXPECT_TRUE(computes(OF_X(weft::std(x, {.axis = 1, .correction = 1})), v, {2, 2}, {2, 2, 2, 2}));
  EXPECT_TRUE(computes(OF_X(all(x, {.axis = {1, 2}})), v, {2}, {0, 1}));
  EXPECT_TRUE(computes(OF_X(any(x > 6, {.axis = {1, 2}})), v, {2}, {0, 1}));
  EXPECT_TRUE(computes(OF_X(count_nonzero(x, {.axis = {0, 1}})), v, {2}, {5, 6}));
  EXPECT_TRUE(maps(OF_X(sum(x, {.axis = Shape{}})), v, values_of(v)));
}

TEST_P(Reductions, HaveGradients) {
  const Tensor v = sample({2, 3, 2});
  for (const Axes& axis : {Axes(), Axes(1), Axes({0, 2})}) {
    EXPECT_TRUE(differentiates(OF_X(sum(x, {.axis = axis})), v));
    EXPECT_TRUE(differentiates(OF_X(prod(x, {.axis = axis})), v));
    EXPECT_TRUE(differentiates(OF_X(max(x, {.axis = axis}) * min(x)), v));
    EXPECT_TRUE(differentiates(OF_X(mean(x, {.axis = axis, .keepdims = true})), v));
    EXPECT_TRUE(differentiates(OF_X(weft::std(x, {.axis = axis, .correction = 1})), v));
    EXPECT_TRUE(differentiates(OF_X(logsumexp(x, {.axis = axis})), v));
  }
}

TEST_P(Reductions, TiesShareAndZerosDoNotSpoilAProduct) {
  EXPECT_TRUE(maps(slope(OF_X(max(x))), asarray({4.0, 4.0}), {0.5, 0.5}));
  EXPECT_TRUE(maps(slope(OF_X(prod(x))), asarray({2.0, 0.0, 3.0}), {0, 6, 0}));
  EXPECT_TRUE(maps(slope(OF_X(prod(x))), asarray({0.0, 0.0, 3.0}), {0, 0, 0}));
  EXPECT_TRUE(maps(slope(OF_X(weft::std(x))), ones({2}), {0, 0}));
}

TEST_P(Reductions, LogsumexpHandlesInfinitiesAndLargeValues) {
  const Tensor rows = asarray({{-inf, -inf}, {inf, 0.0}, {inf, inf}, {1e6, 1e6}, {-inf, 2.0}, {nan, 1.0}});
  const Unary f = OF_X(logsumexp(x, {.axis = 1}));
  EXPECT_TRUE(computes(f, rows, {6}, {-inf, inf, inf, 1e6 + std::numbers::ln2, 2, nan}));
  EXPECT_TRUE(maps(slope(f), rows, {0, 0, 1, 0, 0.5, 0.5, 0.5, 0.5, 0, 1, nan, nan}));
  EXPECT_TRUE(computes(f, asarray({{0, 0}}), {1}, {std::numbers::ln2}));
  EXPECT_TRUE(maps(slope(f), full({1, 4}, 1000, {.dtype = bfloat16}), {0.25, 0.25, 0.25, 0.25}));
}

TEST_P(Reductions, ArgmaxGivesTheFirstWinnerAndNanWins) {
  const Tensor v = asarray({{1.0, 5.0, 5.0}, {2.0, nan, nan}, {-inf, -inf, -inf}});
  EXPECT_TRUE(computes(OF_X(argmax(x, {.axis = 1})), v, {3}, {1, 1, 0}));
  EXPECT_TRUE(computes(OF_X(argmin(x, {.axis = 0, .keepdims = true})), v, {1, 3}, {2, 1, 1}));
  EXPECT_TRUE(computes(OF_X(argmax(x)), v, {}, {4}));
  EXPECT_TRUE(computes(OF_X(max(x, {.axis = 1})), v, {3}, {5, nan, -inf}));
  EXPECT_TRUE(computes(OF_X(argmax(x)), asarray({false, true, true}), {}, {1}));
}

TEST_P(Reductions, OfNothingAndOfAScalar) {
  const Tensor none = zeros({0, 2});
  EXPECT_TRUE(computes(OF_X(sum(x, {.axis = 0})), none, {2}, {0, 0}));
  EXPECT_TRUE(computes(OF_X(stack({prod(x), mean(x), var(x), logsumexp(x), all(x), any(x)})), none, {6},
                       {1, nan, nan, -inf, 1, 0}));
  EXPECT_TRUE(computes(OF_X(max(x, {.axis = 1})), none, {0}, {}));
  EXPECT_TRUE(maps(slope(OF_X(mean(x))), none, {}));
  EXPECT_TRUE(computes(OF_X(stack({sum(x), max(x), logsumexp(x), var(x), argmin(x)})), asarray(3.0), {5},
                       {3, 3, 3, 0, 0}));
  EXPECT_RAISES(ShapeError, max(none), "max", "(0, 2)");
  EXPECT_RAISES(ShapeError, argmin(none, {.axis = 0}), "argmin", "empty");
}

TEST_P(Reductions, NeitherStallNorOverflow) {
  EXPECT_TRUE(computes(OF_X(mean(x)), ones({70'000}, {.dtype = float16}), {}, {1}, 0));
  EXPECT_TRUE(computes(OF_X(sum(x)), full({1000}, 200, {.dtype = uint8}), {}, {200'000}, 0));
  EXPECT_TRUE(computes(OF_X(var(x)), asarray({10000.0, 10001.0, 10002.0}), {}, {2.0 / 3}));
  EXPECT_TRUE(computes(OF_X(cumulative_sum(x)(-1)), ones({5000}, {.dtype = float16}), {}, {5000}, 0));
  // Summed in order, float32 would be 4% off by the end.
  const Tensor tenths = full({4'000'000, 2}, 0.1);
  EXPECT_TRUE(gives([&] { return mean(tenths) * 10; }, {1}, 1e-5));
  EXPECT_TRUE(gives([&] { return mean(tenths, {.axis = 0}) * 10; }, {1, 1}, 1e-5));
}

TEST_P(Reductions, RunningTotalsMatchAPlainLoop) {
  for (const int64_t n : {0, 1, 2, 5, 17, 1000}) {
    const Tensor v = sample({2, n, 3}, 1, 0.9, 1.1);
    Values sums = values_of(v);
    Values products = sums;
    for (int64_t i = 0; i < v.size(); ++i) {
      if (i / 3 % n == 0) continue;
      sums[i] += sums[i - 3];
      products[i] *= products[i - 3];
    }
    EXPECT_TRUE(maps(OF_X(cumulative_sum(x, {.axis = 1})), v, sums, 1e-12)) << n;
    EXPECT_TRUE(maps(OF_X(cumulative_prod(x, {.axis = -2})), v, products, 1e-12)) << n;
  }
  EXPECT_TRUE(
      computes(OF_X(cumulative_sum(x, {.include_initial = true})), asarray({true, true}), {3}, {0, 1, 2}));
  EXPECT_TRUE(computes(OF_X(cumulative_prod(x, {.include_initial = true})), asarray({2, 3}), {3}, {1, 2, 6}));
  EXPECT_TRUE(maps(OF_X(cumulative_sum(x, {.dtype = uint8})), asarray({200, 100}), {200, 44}));
  EXPECT_TRUE(differentiates(OF_X(cumulative_sum(x, {.axis = 0})), sample({6, 2})));
  EXPECT_TRUE(differentiates(OF_X(cumulative_prod(x)), asarray(Values{2, 0.5, 0, 3, 0, 1.5})));
}

TEST_P(Reductions, RunningSumsKeepTheirLinesApart) {
  for (const Shape& shape : {Shape{9, 40, 1}, {11, 7, 1}, {2, 9, 2}, {1, 9, 4}, {2, 5, 5}, {2, 5, 66}}) {
    const int64_t n = shape[1], inner = shape[2];
    const Tensor v = sample(shape);
    Values forward = values_of(v);
    Values backward = forward;
    for (int64_t i = 0, j = v.size() - 1; j >= 0; ++i, --j) {
      if (i / inner % n == 0) continue;
      forward[i] += forward[i - inner];
      backward[j] += backward[j + inner];
    }
    const auto pulled_back = [](const Tensor& weights) {
      return grad([&](const Tensor& x) { return sum(cumulative_sum(x, {.axis = 1}) * weights); })(weights);
    };
    EXPECT_TRUE(maps(OF_X(cumulative_sum(x, {.axis = 1})), v, forward, 1e-12)) << shape[0];
    EXPECT_TRUE(maps(OF_X(pulled_back(x)), v, backward, 1e-12)) << shape[0];
  }
}

// Totals of ones pass 256, where a sum in bfloat16 would stall.
TEST_P(Reductions, RunningSumsOfHalfTypesRoundOnce) {
  for (const Shape& shape : {Shape{3, 1500, 1}, {2, 600, 12}, {1, 70'001, 1}}) {
    const Tensor all_ones = ones(shape, {.dtype = bfloat16});
    const Tensor counts = broadcast_to(reshape(arange(1, shape[1] + 1), {shape[1], 1}), shape);
    const auto pulled_back = grad([](const Tensor& x) { return sum(cumulative_sum(x, {.axis = 1})); });
    const Values expected = values_of(astype(astype(counts, float32), bfloat16));
    EXPECT_TRUE(maps(OF_X(cumulative_sum(x, {.axis = 1})), all_ones, expected, 0)) << shape[1];
    EXPECT_TRUE(maps(OF_X(flip(pulled_back(x))), all_ones, expected, 0)) << shape[1];
  }
}

TEST_P(Reductions, Differences) {
  const Tensor squares = asarray({1, 4, 9, 16});
  EXPECT_TRUE(computes(OF_X(diff(x, {.n = 2})), squares, {2}, {2, 2}));
  EXPECT_TRUE(computes(OF_X(diff(x, {.n = 9})), squares, {0}, {}));
  EXPECT_TRUE(computes(OF_X(diff(x, {.prepend = asarray(0), .append = asarray({25})})), squares, {5},
                       {1, 3, 5, 7, 9}));
  EXPECT_TRUE(computes(OF_X(diff(x)), asarray({true, true, false}), {2}, {0, 1}));
  EXPECT_TRUE(differentiates(OF_X(diff(x, {.axis = 0})), sample({3, 2})));
}

TEST(ReductionErrors, NameTheCallAndTheCause) {
  const Tensor x = ones({2, 3});
  EXPECT_RAISES(ShapeError, sum(x, {.axis = 2}), "sum", "axis 2", "(2, 3)");
  EXPECT_RAISES(ShapeError, var(x, {.axis = {1, -1}}), "var", "repeated");
  EXPECT_RAISES(ShapeError, cumulative_sum(x), "cumulative_sum", "give an axis");
  EXPECT_RAISES(TypeError, sum(x, {.dtype = bool_}), "sum", "any");
  EXPECT_RAISES(ValueError, diff(x, {.n = -1}), "diff", "-1");
}

}  // namespace
}  // namespace weft::testing
