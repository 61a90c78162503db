// Plain numbers, infinite slopes, the default type and precision scopes, as C++ sees them.
#include <cmath>

#include "transforms/support.hpp"
#include "weft/nn.hpp"
#include "weft/numerics.hpp"

namespace weft::testing {
namespace {

WEFT_DEVICE_SUITE(Numbers);

TEST_P(Numbers, ADoubleVariableIsAsWideAsWhatItMeets) {
  const double tenth = 0.1;
  const Tensor wide = doubles({1, 1});
  EXPECT_EQ((wide * asarray(tenth)).to_vector<double>()[0], 0.1);
  EXPECT_EQ((wide * asarray({tenth, 0.2})).to_vector<double>(), (std::vector{0.1, 0.2}));
  EXPECT_EQ((ones({2}) * asarray({tenth, tenth})).dtype(), float32);
  EXPECT_EQ(nn::Linear(2, 1)(asarray({tenth, tenth})).dtype(), float32);
  EXPECT_EQ(Variable(asarray(tenth)).dtype(), float32);
  EXPECT_EQ(asarray({0.1, 0.2}).dtype(), float32);
}

TEST_P(Numbers, AGradientByAPlainNumberHasTheTypeThatItMet) {
  const auto scaled = [](const Tensor& m, const Tensor& x) { return sum(x * m); };
  const auto [value, slope] = value_and_grad(scaled)(1e40, doubles({0.1, 0.2}));
  EXPECT_DOUBLE_EQ(value.item<double>(), 3e39);
  EXPECT_DOUBLE_EQ(slope.item<double>(), 0.3);
  EXPECT_EQ(grad(scaled)(2.0, ones({2})).dtype(), float32);
}

TEST_P(Numbers, AScanKeepsThePlainNumbersOfItsCarry) {
  const auto step = [](const std::tuple<Tensor, Tensor>& carry, std::tuple<> /*x*/) {
    const auto& [t, y] = carry;
    return std::tuple{std::tuple{t + 0.1, y + 0.1 * t}, std::tuple<>()};
  };
  const double start = 0;
  const auto last = [&] {
    const std::tuple carry{asarray(start), zeros({}, {float64})};
    return std::get<1>(std::get<0>(scan(step, carry, std::tuple<>(), {.length = 100})));
  };
  EXPECT_TRUE(matches(last, full({}, 49.5, {float64}), 1e-12));
}

TEST_P(Numbers, OnlyAMaskHidesAnInfiniteSlope) {
  const Unary smooth = [](const Tensor& a) { return sum(cos(sqrt(a))); };
  const Unary chosen = [](const Tensor& a) { return sum(where(a < 1, cos(sqrt(a)), a)); };
  const Unary masked = [](const Tensor& a) { return sum(where(a > 0, cos(sqrt(a)), a)); };
  const Unary norm = [](const Tensor& a) { return sqrt(sum(a * a)); };
  const Tensor origin = zeros({2});
  for (const Unary& f : {smooth, chosen}) EXPECT_TRUE(gives([&] { return isnan(grad(f)(origin)); }, {1, 1}));
  EXPECT_TRUE(gives([&] { return grad(masked)(origin); }, {1, 1}));
  EXPECT_TRUE(gives([&] { return grad(norm)(origin); }, {0, 0}));
}

TEST_P(Numbers, ACompiledFunctionFollowsThePrecision) {
  const auto product = compile([](const Tensor& a, const Tensor& b) { return matmul(a, b); });
  const Tensor x = asarray({999.0, 0.0}), w = ones({2});
  {
    const auto scope = precision("bfloat16");
    EXPECT_EQ(product(x, w).item<float>(), 1000);
    EXPECT_EQ(tensordot(x, w, {.axes = 0}).to_vector<float>()[0], 999);
  }
  EXPECT_EQ(product(x, w).item<float>(), 999);
}

TEST_P(Numbers, ACompiledFunctionFollowsTheDefaultType) {
  const auto third = compile([](const Tensor& n) { return n / 3; });
  EXPECT_EQ(third(asarray(1)).dtype(), float32);
  set_default_dtype(float64);
  EXPECT_EQ(third(asarray(1)).item<double>(), 1.0 / 3);
  EXPECT_EQ(nn::Linear(1, 1).weight().dtype(), float64);
  set_default_dtype(float32);
}

TEST_P(Numbers, BatchNormTakesPlainStatistics) {
  const Tensor x = asarray({3.0, 6.0}, Shape{1, 2}), centre = asarray({1.0, 2.0}),
               spread = asarray({4.0, 16.0});
  EXPECT_TRUE(gives([&] { return nn::functional::batch_norm(x, centre, spread, {.eps = 0}); }, {1, 1}));
}

}  // namespace
}  // namespace weft::testing
