#include <numbers>
#include <random>
#include <thread>

#include "ops/checks.hpp"

namespace weft::testing {
namespace {

WEFT_DEVICE_SUITE(Elementwise);

struct UnaryCase {
  const char* name;
  Tensor (*function)(const Tensor&);
  double (*expected)(double);
  double low = -2, high = 2;
};

#define AS_IN_C(name, ...) {#name, weft::name, [](double v) { return std::name(v); }, __VA_ARGS__}

const std::vector<UnaryCase> unary_cases{
    AS_IN_C(abs),
    AS_IN_C(ceil),
    AS_IN_C(floor),
    AS_IN_C(trunc),
    AS_IN_C(exp),
    AS_IN_C(expm1),
    AS_IN_C(sin),
    AS_IN_C(cos),
    AS_IN_C(tan, -1, 1),
    AS_IN_C(asin, -0.9, 0.9),
    AS_IN_C(acos, -0.9, 0.9),
    AS_IN_C(atan),
    AS_IN_C(sinh),
    AS_IN_C(cosh),
    AS_IN_C(tanh),
    AS_IN_C(asinh),
    AS_IN_C(acosh, 1.1, 4),
    AS_IN_C(atanh, -0.9, 0.9),
    AS_IN_C(erf),
    AS_IN_C(sqrt, 0.1, 4),
    AS_IN_C(log, 0.1, 4),
    AS_IN_C(log1p, -0.5, 4),
    AS_IN_C(log2, 0.1, 4),
    AS_IN_C(log10, 0.1, 4),
    {"round", weft::round, [](double v) { return std::nearbyint(v); }},
    {"negative", negative, [](double v) { return -v; }},
    {"positive", positive, [](double v) { return v; }},
    {"square", square, [](double v) { return v * v; }},
    {"reciprocal", reciprocal, [](double v) { return 1 / v; }, 0.5, 4},
    {"sign", sign, [](double v) { return v > 0 ? 1 : (v < 0 ? -1 : v); }},
};

struct BinaryCase {
  const char* name;
  Tensor (*function)(const Operand&, const Operand&);
  double (*expected)(double, double);
};

#define BINARY(name, value) {#name, weft::name, [](double a, double b) -> double { return value; }}

const std::vector<BinaryCase> binary_cases{
    BINARY(add, a + b),
    BINARY(subtract, a - b),
    BINARY(multiply, a* b),
    BINARY(divide, a / b),
    BINARY(pow, std::pow(a, b)),
    BINARY(floor_divide, std::floor(a / b)),
    BINARY(remainder, a - b * std::floor(a / b)),
    BINARY(maximum, std::max(a, b)),
    BINARY(minimum, std::min(a, b)),
    BINARY(atan2, std::atan2(a, b)),
    BINARY(copysign, std::copysign(a, b)),
    BINARY(hypot, std::hypot(a, b)),
    BINARY(logaddexp, std::log(std::exp(a) + std::exp(b))),
};

TEST_P(Elementwise, FunctionsOfOneTensorMatchTheCLibrary) {
  for (const UnaryCase& c : unary_cases) {
    Values points = values_of(astype(sample({9}, 1, c.low, c.high), float32));
    points.insert(points.end(), {0.0, -1.0, 2.5, inf, -inf, nan});
    Values expected;
    for (const double point : points) expected.push_back(c.expected(point));
    EXPECT_TRUE(maps(c.function, asarray(points), expected, 1e-12)) << c.name;
    EXPECT_TRUE(maps(c.function, asarray(points, {.dtype = float32}), expected, 2e-6)) << c.name;
    EXPECT_TRUE(differentiates(Unary(c.function), sample({3}, 2, c.low, c.high))) << c.name;
  }
}

TEST_P(Elementwise, FunctionsOfTwoOperandsBroadcast) {
  const Tensors operands{sample({2, 1}, 3, 0.5, 2), asarray(Values{-1.3, 0.7, 1.9})};
  for (const BinaryCase& c : binary_cases) {
    Values expected;
    for (const double a : values_of(operands[0])) {
      for (const double b : values_of(operands[1])) expected.push_back(c.expected(a, b));
    }
    EXPECT_TRUE(computes(OF_T(c.function(t[0], t[1])), operands, {2, 3}, expected, 1e-12)) << c.name;
    EXPECT_TRUE(differentiates(OF_T(c.function(t[0], t[1])), operands)) << c.name;
  }
}

TEST_P(Elementwise, ComparisonsAndLogic) {
  const Tensor v = asarray({1.0, 2.0, 3.0, nan});
  EXPECT_TRUE(maps(OF_X(x == 2), v, {0, 1, 0, 0}));
  EXPECT_TRUE(maps(OF_X(x != 2), v, {1, 0, 1, 1}));
  EXPECT_TRUE(maps(OF_X(x < 2), v, {1, 0, 0, 0}));
  EXPECT_TRUE(maps(OF_X(x <= 2), v, {1, 1, 0, 0}));
  EXPECT_TRUE(maps(OF_X(x > 2), v, {0, 0, 1, 0}));
  EXPECT_TRUE(maps(OF_X(2 >= x), v, {1, 1, 0, 0}));
  EXPECT_TRUE(maps(OF_X(logical_and(x - 1, x < 3)), v, {0, 1, 0, 0}));
  EXPECT_TRUE(maps(OF_X(logical_or(x == 1, x == 3)), v, {1, 0, 1, 0}));
  EXPECT_TRUE(maps(OF_X(logical_xor(x > 1, x > 2)), v, {0, 1, 0, 0}));
  EXPECT_TRUE(maps(OF_X(logical_not(x - 1)), v, {1, 0, 0, 0}));
  EXPECT_TRUE(maps(OF_X(x == 0.1), asarray({0.1, 0.2}, {.dtype = float16}), {1, 0}));
  EXPECT_TRUE(maps(OF_X((x > -1) & (x < 300)), asarray({0, 255}, {.dtype = uint8}), {1, 1}));
  EXPECT_TRUE(maps(OF_X(x < true), asarray({false, true}), {1, 0}));
}

TEST_P(Elementwise, ClassifiesValues) {
  const Tensor v = asarray({-0.0, 1.0, inf, -inf, nan});
  EXPECT_TRUE(maps(isfinite, v, {1, 1, 0, 0, 0}));
  EXPECT_TRUE(maps(isinf, v, {0, 0, 1, 1, 0}));
  EXPECT_TRUE(maps(isnan, v, {0, 0, 0, 0, 1}));
  EXPECT_TRUE(maps(signbit, v, {1, 0, 0, 1, 0}));
  EXPECT_TRUE(maps(isnan, asarray({1, 2}), {0, 0}));
}

TEST_P(Elementwise, IntegersFloorWrapAndSurviveZero) {
  const Tensors operands{asarray({-7, 7, 5}), asarray({3, -3, 0})};
  EXPECT_TRUE(computes(OF_T(floor_divide(t[0], t[1])), operands, {3}, {-3, -3, 0}));
  EXPECT_TRUE(computes(OF_T(t[0] % t[1]), operands, {3}, {2, -2, 0}));
  EXPECT_TRUE(computes(OF_T(t[0] / t[1]), operands, {3}, {-7.0 / 3, -7.0 / 3, inf}));
  EXPECT_TRUE(maps(OF_X(x + 10), asarray({250}, {.dtype = uint8}), {4}));
  EXPECT_TRUE(maps(sign, asarray({-4, 0, 9}), {-1, 0, 1}));
  EXPECT_TRUE(maps(OF_X(pow(x, 5)), asarray({-2, 3}), {-32, 243}));
  EXPECT_TRUE(maps(OF_X(((x << 2) | 1) ^ (~x & 6)), asarray({1, 2}), {3, 13}));
  EXPECT_TRUE(maps(OF_X(x >> 1), asarray({-5, 5}), {-3, 2}));
  EXPECT_TRUE(maps(OF_X(x + x * false), asarray({true, false}), {1, 0}));
}

TEST_P(Elementwise, NumbersNeverWidenATensor) {
  const auto of = [](DType dtype) { return ones({2}, {.dtype = dtype}); };
  EXPECT_EQ((of(float16) * 0.5).dtype(), float16);
  EXPECT_EQ((of(uint8) + 1).dtype(), uint8);
  EXPECT_EQ((of(int32) * 0.5).dtype(), float32);
  EXPECT_EQ((of(bool_) + 1).dtype(), int64);
  EXPECT_EQ((of(int64) + of(bfloat16)).dtype(), bfloat16);
  EXPECT_EQ((of(float16) + of(bfloat16)).dtype(), float32);
  EXPECT_EQ((of(float32) + of(float64)).dtype(), float64);
  EXPECT_EQ(sqrt(of(int32)).dtype(), float32);
  EXPECT_EQ(where(of(bool_), 1, 0.5).dtype(), float32);
  EXPECT_EQ((of(float64) * 0.1).to_vector<double>()[0], 0.1);
}

TEST_P(Elementwise, FloatArgumentsOfACompiledFunctionActAsNumbers) {
  const auto scaled = compile([](const Tensor& x, const Tensor& rate) {
    return x * reshape(sqrt(1 - rate) + zeros_like(rate), {1});
  });
  EXPECT_TRUE(close(scaled(ones({1}, {.dtype = float16}), 0.75), full({1}, 0.5, {.dtype = float16})));
  EXPECT_TRUE(close(scaled(ones({1}, {.dtype = int32}), 0.75), full({1}, 0.5)));
  EXPECT_TRUE(close(scaled(ones({1}, {.dtype = float64}), 0.1), {std::sqrt(0.9)}, 1e-15));
}

TEST_P(Elementwise, KinksHaveTheirStatedSlopes) {
  EXPECT_TRUE(maps(slope(OF_X(abs(x))), asarray({-1.0, 0.0, 1.0}), {-1, 0, 1}));
  EXPECT_TRUE(maps(slope(OF_X(maximum(x, 1))), asarray({0.0, 1.0, 2.0}), {0, 0.5, 1}));
  EXPECT_TRUE(maps(slope(OF_X(clip(x, 0, 1))), asarray({-1.0, 0.0, 1.0, 2.0}), {0, 1, 1, 0}));
  EXPECT_TRUE(maps(slope(OF_X(hypot(x, x))), asarray({0.0}), {0}));
  EXPECT_TRUE(maps(slope(slope(OF_X(logaddexp(x, 0)))), asarray({0.0}), {0.25}));
}

TEST_P(Elementwise, ZeroTimesAnythingIsZeroInADerivative) {
  EXPECT_TRUE(maps(slope(OF_X(where(x > 0, sqrt(x), 0))), asarray({-1.0, 4.0}), {0, 0.25}));
  EXPECT_TRUE(maps(slope(OF_X(where(x > 0, x, exp(x)))), asarray({-1.0, 200.0}), {0.367879, 1}));
  EXPECT_TRUE(maps(slope(OF_X(sqrt(sum(pow(x, 2))))), asarray({0.0, 0.0}), {0, 0}));
  const Unary distances = OF_X(sqrt(sum(square(x(all, newaxis) - x(newaxis)), {.axis = -1})));
  EXPECT_TRUE(maps(slope(distances), asarray({{0.0, 0.0}, {3.0, 4.0}}), {-1.2, -1.6, 1.2, 1.6}));
}

TEST_P(Elementwise, PowersOfZeroAndOfNegativeBases) {
  const Tensor exponents = asarray({0.0, 1.0, 2.0});
  EXPECT_TRUE(maps(OF_X(pow(x, exponents)), zeros({3}), {1, 0, 0}));
  EXPECT_TRUE(maps(slope(OF_X(pow(x, exponents))), zeros({3}), {0, 1, 0}));
  EXPECT_TRUE(maps(slope(OF_X(pow(x, 2.0))), asarray({-3.0}), {-6}));
}

TEST_P(Elementwise, QuotientsAndRootsAreRoundedCorrectly) {
  if (GetParam() == "vulkan") GTEST_SKIP() << "Vulkan promises only a few units in the last place";
  std::vector<float> a, b;
  const std::vector<double> special{0.0, -0.0, 1, -3, inf, -inf, nan, 3.4e38, 2e-30};
  for (const double x : special) {
    for (const double y : special) {
      a.push_back(static_cast<float>(x));
      b.push_back(static_cast<float>(y));
    }
  }
  std::mt19937 random(0);  // NOLINT(cert-msc51-cpp)
  const auto draw = [&] {
    return std::ldexp(1 + static_cast<float>(random() >> 9) * 0x1p-23F,
                      static_cast<int>(random() % 226) - 98);
  };
  while (a.size() < 20'000) {
    a.push_back(draw());
    b.push_back(a.size() % 9 == 0 ? a.back() : -draw());
  }
  const auto same = [](float x, float y) {
    return std::isnan(x) ? std::isnan(y) : x == y && std::signbit(x) == std::signbit(y);
  };
  const auto quotients = (asarray(a) / asarray(b)).to_vector<float>(),
             roots = sqrt(asarray(a)).to_vector<float>();
  const auto means = compile([](const Tensor& x) { return x / 3; })(asarray(a)).to_vector<float>();
  for (size_t i = 0; i < a.size(); ++i) {
    const float exact = a[i] / b[i];
    const bool is_tiny = std::abs(exact) < 0x1p-100F && a[i] != 0 && std::isfinite(b[i]);
    EXPECT_TRUE(is_tiny ? std::abs(quotients[i] - exact) <= 0x1p-123F : same(quotients[i], exact))
        << a[i] << " / " << b[i];
    EXPECT_TRUE(same(means[i], a[i] / 3)) << a[i];
    EXPECT_TRUE(same(roots[i], std::sqrt(a[i]))) << a[i];
  }
}

TEST_P(Elementwise, LogarithmsOfWholePowersAreWhole) {
  const auto check = [](Tensor (*logarithm)(const Tensor&), double base, int most) {
    Values powers, exponents;
    for (int n = -most; n <= most; ++n) powers.push_back(std::pow(base, exponents.emplace_back(n)));
    EXPECT_TRUE(maps(OF_X(logarithm(x)), astype(asarray(powers), float32), exponents, 0)) << base;
    EXPECT_TRUE(maps(OF_X(logarithm(x)), asarray({0.0, -1.0, inf, nan}), {-inf, nan, inf, nan}));
  };
  check(log2, 2, 126);
  check(log10, 10, 37);
  Values powers, exponents, others, logarithms;
  for (int n = -1022; n <= 1023; n += 5) {
    powers.push_back(std::exp2(exponents.emplace_back(n)));
    logarithms.push_back(std::log2(others.emplace_back(powers.back() * (1 + 1e-9))));
  }
  EXPECT_EQ(log2(asarray(powers, {.dtype = float64})).to_vector<double>(), exponents);
  EXPECT_LT(max(abs(log2(asarray(others, {.dtype = float64})) - asarray(logarithms, {.dtype = float64})))
                .item<double>(),
            1e-12);
  EXPECT_TRUE(maps(OF_X(floor(log2(x))), asarray({1048575.0, 1048577.0}), {19, 20}, 0));
}

TEST_P(Elementwise, ExtremeArgumentsStayInRange) {
  EXPECT_TRUE(maps(OF_X(tanh(x)), asarray({-50.0, 50.0}), {-1, 1}, 0));
  EXPECT_TRUE(maps(OF_X(hypot(3 * x, 4 * x) / x), asarray({1e30, 1e-30}), {5, 5}));
  EXPECT_TRUE(maps(OF_X(hypot(x, inf)), asarray({nan, 1.0}), {inf, inf}));
  EXPECT_TRUE(maps(OF_X(logaddexp(x, x)), asarray({-inf, inf, 1000.0, nan}),
                   {-inf, inf, 1000 + std::numbers::ln2, nan}));
  EXPECT_TRUE(maps(OF_X(log10(x)), asarray(Values{10, 1000, 1e6}), {1, 3, 6}, 0));
  EXPECT_TRUE(maps(OF_X(clip(x, {.min = 0})), asarray({-1.0, nan, 5.0}), {0, nan, 5}));
  EXPECT_TRUE(maps(OF_X(clip(ones({2}), {.max = x})), asarray({nan, 0.5}), {nan, 0.5}));
}

TEST_P(Elementwise, NextafterStepsInTheTensorsOwnType) {
  EXPECT_TRUE(maps(OF_X(nextafter(x, 2)), asarray({1.0}), {1 + 0x1p-23}, 0));
  const Tensor halves = asarray({1.0, 0.0, 2.0, inf, -1.5}, {.dtype = float16});
  EXPECT_TRUE(maps(OF_X(nextafter(x, 2)), halves, {1 + 0x1p-10, 0x1p-24, 2, 65504, -1.5 + 0x1p-10}, 0));
  EXPECT_TRUE(maps(OF_X(nextafter(x, 0)), asarray({1.0}, {.dtype = bfloat16}), {1 - 0x1p-8}, 0));
}

TEST_P(Elementwise, EmptyAndScalarTensors) {
  EXPECT_TRUE(computes(OF_X(exp(x) + ones({3, 1})), zeros({0}), {3, 0}, {}));
  EXPECT_TRUE(maps(OF_X(x * 2), asarray(1.5), {3}));
  EXPECT_TRUE(gives([] { return add(1, 2.5); }, {3.5}));
}

TEST_P(Elementwise, RememberedNestsAreKeptApart) {
  const Tensor one = ones({1});
  EXPECT_TRUE(close(1 / (one * 0.0), {inf}));
  EXPECT_TRUE(close(1 / (one * -0.0), {-inf}));
  EXPECT_TRUE(close(one - 3, {-2}));
  EXPECT_TRUE(close(3 - one, {2}));
  const Tensor deep = ones(Shape(70, 1));
  EXPECT_TRUE(close(deep + deep, {2}));
}

TEST(ElementwiseThreads, ShareTensorsAndOutgrowTheirTables) {
  const Tensor x = asarray({1, 2});
  const auto work = [&](int first) {
    for (int i = first; i < first + 5000; ++i) ASSERT_EQ((x + i).to_vector<int64_t>()[1], i + 2);
  };
  const std::jthread other(work, 5000);
  work(0);
}

TEST(ElementwiseErrors, NameTheCallAndTheCause) {
  EXPECT_RAISES(ShapeError, ones({2, 3}) + ones({4}), "add", "(2, 3)", "(4,)");
  EXPECT_RAISES(TypeError, ones({2}) & 1, "bitwise_and", "float32");
  EXPECT_RAISES(TypeError, -asarray({true}), "negative", "bool");
  EXPECT_RAISES(TypeError, where(ones({2}), 1, 2), "where", "bool", "float32");
  EXPECT_RAISES(ValueError, ones({2}, {.dtype = uint8}) + 300, "add", "300", "uint8");
  EXPECT_THROW(Tensor() + 1, Error);
}

}  // namespace
}  // namespace weft::testing
