#include <cmath>
#include <limits>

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
  for (double& x : arguments) x = convert(real_number(x), float64, dtype).real;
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
  for (const Op op : {Op::exp, Op::expm1, Op::log, Op::log1p, Op::tanh, Op::sigmoid, Op::erf, Op::sin,
                      Op::cos, Op::sqrt, Op::atan}) {
    expect_accurate(op, float32, 3.6e-7);
  }
  for (const Op op : {Op::floor, Op::ceil, Op::round, Op::trunc, Op::abs, Op::neg})
    expect_accurate(op, float32, 0);
}

TEST_P(VectorMath, Float64FunctionsAreGoodToAFewUnitsInTheLastPlace) {
  for (const Op op : {Op::exp, Op::log, Op::tanh, Op::sigmoid, Op::sqrt, Op::gelu})
    expect_accurate(op, float64, 8e-16);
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
