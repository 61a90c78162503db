#include <cmath>
#include <limits>
#include <numbers>

#include "cpu/support.hpp"

namespace weft::cpu::testing {
namespace {

using ir::Op;

WEFT_TARGET_SUITE(VectorMath);

constexpr double infinity = std::numeric_limits<double>::infinity();

std::vector<double> applied(Op op, DType dtype, const std::vector<double>& arguments) {
  Example e;
  const ir::Expr i = e.loop(std::ssize(arguments));
  e.finish({i}, {apply(op, e.read(e.input(dtype, arguments), {i}))});
  return values_of(e.run()[0]);
}

// Dense around zero, and sparse from tiny to huge.
std::vector<double> arguments_for(DType dtype) {
  std::vector<double> arguments{0.0, -0.0, 1, -1, infinity, -infinity, std::nan("")};
  for (int i = -8000; i <= 8000; ++i) arguments.push_back(i * 0.0020013);
  for (int i = -4000; i <= 4000; ++i)
    arguments.insert(arguments.end(), {std::exp(i * 0.0211), -std::exp(i * 0.0211)});
  for (int i = 1; i <= 700; ++i) {
    const double near = std::exp(i * -0.0517), far = std::exp(i * 1.0131),
                 turns = i * i * std::numbers::pi / 2;
    arguments.insert(arguments.end(),
                     {1 - near, 1 + near, near - 1, -1 / far, i * 0.1281, i * -1.0151, turns});
    arguments.push_back(dtype == float64 ? far : std::pow(far, 0.125));
  }
  for (double& x : arguments) x = convert(real_number(x), float64, dtype).real;
  // Outside the pedantic mode, denormals count as zero.
  std::erase_if(arguments, [&](double x) {
    return (dtype == float32 ? std::fpclassify(static_cast<float>(x)) : std::fpclassify(x)) == FP_SUBNORMAL;
  });
  return arguments;
}

// The error is at most `relative` of the result, plus `absolute`.
void expect_accurate(Op op, DType dtype, double relative, double absolute = 0) {
  const std::vector<double> arguments = arguments_for(dtype);
  const std::vector<double> results = applied(op, dtype, arguments);
  const double smallest = dtype == float32 ? 2.4e-38 : 4.5e-308;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const double x = arguments[i];
    const double exact = convert(ir::evaluate(op, dtype, dtype, real_number(x)), float64, dtype).real;
    const bool is_right =
        std::isnan(exact)   ? std::isnan(results[i])
        : std::isinf(exact) ? results[i] == exact
        : x == 0 && exact == 0 && op != Op::gelu
            ? results[i] == 0 && std::signbit(results[i]) == std::signbit(exact)
            : std::abs(results[i] - exact) <= relative * std::abs(exact) + absolute + smallest;
    if (!is_right)
      FAIL() << ir::name(op) << "(" << x << ") is " << results[i] << ", off by " << results[i] - exact;
  }
}

TEST_P(VectorMath, Float32FunctionsAreGoodToAFewUnitsInTheLastPlace) {
  for (const Op op :
       {Op::exp, Op::expm1, Op::log, Op::log1p, Op::tanh, Op::sigmoid, Op::erf, Op::sin, Op::cos, Op::sqrt,
        Op::tan, Op::asin, Op::acos, Op::atan, Op::sinh, Op::cosh, Op::asinh, Op::acosh, Op::atanh}) {
    expect_accurate(op, float32, 3.6e-7);
  }
}

TEST_P(VectorMath, RoundingIsExact) {
  for (const Op op : {Op::floor, Op::ceil, Op::round, Op::trunc, Op::abs, Op::neg}) {
    for (const DType dtype : {float32, float64}) expect_accurate(op, dtype, 0);
  }
}

TEST_P(VectorMath, Float64FunctionsAreGoodToAFewUnitsInTheLastPlace) {
  for (const Op op :
       {Op::exp, Op::expm1, Op::log, Op::log1p, Op::tanh, Op::sigmoid, Op::erf, Op::sin, Op::cos, Op::sqrt,
        Op::tan, Op::asin, Op::acos, Op::atan, Op::sinh, Op::cosh, Op::asinh, Op::acosh, Op::atanh}) {
    expect_accurate(op, float64, 8e-16);
  }
  // The reference rounds x / sqrt(2), which its tail magnifies.
  expect_accurate(Op::gelu, float64, 8e-16, 1e-16);
  expect_accurate(Op::gelu, float64, 5e-13, 1e-305);
  expect_accurate(Op::gelu_slope, float64, 0, 5e-16);
}

// For every pair of the values, and with the sign of a zero.
void expect_accurate_on_pairs(Op op, DType dtype, std::vector<double> values, double relative) {
  for (double& x : values) x = convert(real_number(x), float64, dtype).real;
  Example e;
  const ir::Expr i = e.loop(std::ssize(values)), j = e.loop(std::ssize(values));
  const ir::ValueId input = e.input(dtype, values);
  e.finish({i, j}, {apply(op, e.read(input, {i}), e.read(input, {j})),
                    apply(op, e.read(input, {j}), e.read(input, {i}))});
  const std::vector<HostArray> both = e.run();
  const double smallest = dtype == float32 ? 2.4e-38 : 4.5e-308;
  for (size_t side = 0; side < 2; ++side) {
    const std::vector<double> results = values_of(both[side]);
    for (size_t n = 0; n < results.size(); ++n) {
      const double a = values[side == 0 ? n / values.size() : n % values.size()];
      const double b = values[side == 0 ? n % values.size() : n / values.size()];
      const double exact =
          convert(ir::evaluate(op, dtype, dtype, real_number(a), real_number(b)), float64, dtype).real;
      const bool is_near = results[n] == exact || std::abs(results[n] / exact - 1) <= relative ||
                           std::abs(results[n] - exact) <= smallest;
      if (std::isnan(exact) ? !std::isnan(results[n])
                            : !is_near || std::signbit(results[n]) != std::signbit(exact))
        FAIL() << ir::name(op) << "(" << a << ", " << b << ") is " << results[n] << ", off by "
               << results[n] - exact;
    }
  }
}

TEST_P(VectorMath, FunctionsOfTwoArgumentsAreAsGood) {
  std::vector<double> values{std::nan("")};
  for (const double x : {0.0, 0.1, 0.3, 0.5, 1.0, 2.0, 3.0, 1.41, 0.708, 251.0, 2001.0, 8388609.0, 1e30,
                         1e-30, 1e300, 4503599627370497.0, infinity})
    values.insert(values.end(), {x, -x});
  for (int i = -60; i <= 60; ++i)
    values.insert(values.end(), {std::exp(i * 0.113), i * 0.1, 1 + i * 0.00013});
  for (const DType dtype : {float32, float64}) {
    for (const Op op : {Op::pow, Op::atan2})
      expect_accurate_on_pairs(op, dtype, values, dtype == float32 ? 3.6e-7 : 8e-16);
    for (const Op op : {Op::copysign, Op::nextafter, Op::mod}) expect_accurate_on_pairs(op, dtype, values, 0);
    // In float64, the reference's own quotient of large numbers can be off by one.
    expect_accurate_on_pairs(Op::floor_div, dtype, values, dtype == float32 ? 0 : 5e-16);
  }
}

TEST_P(VectorMath, ConversionsToIntegersSaturate) {
  std::vector<double> values{std::nan("")};
  for (int round = 0; round < 3; ++round) {
    for (const double x : {0.9, 2.5, 300.0, 0x1p31 - 128, 0x1p31 - 0.5, 0x1p31, 0x1p40, 0x1p63, infinity})
      values.insert(values.end(), {x, -x});
  }
  for (const DType from : {float32, float64}) {
    Example e;
    const ir::Expr i = e.loop(std::ssize(values)), x = e.read(e.input(from, values), {i});
    e.finish({i}, {cast(x, int32), cast(x, int64), cast(x, uint8)});
    EXPECT_TRUE(e.matches_reference());
  }
}

TEST_P(VectorMath, IntegersWrap) {
  for (const DType dtype : {uint8, int32, int64}) {
    Example e;
    const ir::Expr i = e.loop(7), j = e.loop(7);
    const ir::ValueId input = e.input(dtype, {0, 1, 7, 9, 200, 255, dtype == uint8 ? 128 : -0x1p31});
    const ir::Expr a = e.read(input, {i}), b = e.read(input, {j});
    ir::Exprs results{-b, apply(Op::abs, b), !b, cast(cast(a - b, uint8), int32)};
    for (const Op op : {Op::add, Op::sub, Op::mul, Op::shift_left, Op::shift_right, Op::mod, Op::max})
      results.push_back(cast(apply(op, a, b), int64));
    e.finish({i, j}, results);
    EXPECT_TRUE(e.matches_reference());
  }
}

TEST_P(VectorMath, GeluIsAccurateAndKeepsItsTails) {
  expect_accurate(Op::gelu, float32, 4e-7, 2e-8);
  expect_accurate(Op::gelu_slope, float32, 0, 3e-7);
  EXPECT_EQ(applied(Op::gelu, float32, {-100, 12, 100}), (std::vector<double>{0, 12, 100}));
  EXPECT_EQ(applied(Op::gelu_slope, float32, {-100, 12, 100}), (std::vector<double>{0, 1, 1}));
  EXPECT_EQ(applied(Op::tanh, float32, {-50, 50}), (std::vector<double>{-1, 1}));
}

TEST_P(VectorMath, SpecialValuesPassThroughBinaryOperations) {
  const std::vector<double> values{0, -1.5, 2, infinity, -infinity, std::nan("")};
  for (const DType dtype : {float32, float64}) {
    for (const Op op :
         {Op::max, Op::min, Op::scale, Op::chain, Op::div, Op::pow, Op::eq, Op::ne, Op::lt, Op::le}) {
      Example e;
      const ir::Expr i = e.loop(6), j = e.loop(6);
      const ir::ValueId input = e.input(dtype, values);
      const ir::Expr a = e.read(input, {i}), b = e.read(input, {j});
      e.finish({i, j}, {apply(op, a, b), apply(op, b, a), apply(Op::relu, b)});
      EXPECT_TRUE(e.matches_reference(1e-6));
    }
  }
}

}  // namespace
}  // namespace weft::cpu::testing
