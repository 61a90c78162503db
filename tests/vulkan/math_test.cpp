// Our GLSL for the floating primitives, against ir::evaluate, which calls the C library.
#include <random>

#include "tensor/apply.hpp"
#include "vulkan/support.hpp"

namespace weft::testing {
namespace {

WEFT_VULKAN_SUITE(Math);

using ir::Op;
using Reals = std::vector<double>;

constexpr double inf = INFINITY, nan = NAN;
const Reals specials{0.0, -0.0, 1,   -1,    2,    -2,   0.5,    -0.5, 3,    -3, 2.5,
                     10,  88.5, -87, 709.5, -708, 1e30, -1e-30, inf,  -inf, nan};

// Every pair of special values, then numbers near 1 and numbers of every size.
std::array<Reals, 2> points_for(DType dtype) {
  std::array<Reals, 2> points;
  for (const double a : specials) {
    for (const double b : specials) {
      points[0].push_back(a);
      points[1].push_back(b);
    }
  }
  std::mt19937_64 generator(7);
  const auto draw = [&](double limit) { return std::uniform_real_distribution(-limit, limit)(generator); };
  for (Reals& each : points) {
    for (int i = 0; i < 600; ++i) {
      for (const double value : {draw(1), draw(6), draw(1) * std::exp2(draw(24)),
                                 std::copysign(std::exp2(draw(dtype == float64 ? 1000 : 125)), draw(1))})
        each.push_back(value);
    }
    for (double& value : each) value = convert(real_number(value), float64, dtype).real;
  }
  return points;
}

Reals applied(Op op, DType dtype, const std::array<Reals, 2>& points) {
  const Tensor x = asarray(points[0], {.dtype = dtype}), y = asarray(points[1], {.dtype = dtype});
  detail::TensorNest nest("test");
  const ir::Expr i = nest.loop(x.size());
  ir::Expr value =
      ir::arity(op) == 1 ? ir::apply(op, nest.at(x, {i})) : ir::apply(op, nest.at(x, {i}), nest.at(y, {i}));
  return nest.run({i}, value, {ir::is_comparison(op) ? bool_ : dtype, x.shape()}).to_vector<double>();
}

// `units` in the last place, and `floor` of them at 1. A GPU may flush what is too small to be normal.
void expect_within(Op op, DType dtype, double units, double floor = 0) {
  const std::array<Reals, 2> points = points_for(dtype);
  const Reals actual = applied(op, dtype, points);
  const double unit = dtype == float64 ? 0x1p-52 : 0x1p-23, tiny = dtype == float64 ? 0x1p-1022 : 0x1p-126;
  for (size_t i = 0; i < actual.size(); ++i) {
    const double a = points[0][i], b = points[1][i];
    const Number exact = ir::evaluate(op, dtype, dtype, real_number(a), real_number(b));
    const double expected =
        ir::is_comparison(op) ? static_cast<double>(exact.integer) : convert(exact, float64, dtype).real;
    // A power is as sensitive to a rounding of its base as its exponent is large.
    const double slack = op == Op::pow && std::isfinite(b) ? std::min(std::abs(b), 700.0) / 2 : 0;
    const bool agrees =
        std::isnan(expected) ? std::isnan(actual[i])
        : actual[i] == expected
            ? std::signbit(actual[i]) == std::signbit(expected) || floor > 0
            : std::isfinite(expected) && std::abs(actual[i] - expected) <=
                                             unit * ((units + slack) * std::abs(expected) + floor) + tiny;
    ASSERT_TRUE(agrees) << fmt::format("{}({}, {}) in {} is {}, expected {}", ir::name(op), a, b,
                                       to_string(dtype), actual[i], expected);
  }
}

TEST_P(Math, ExactOperationsAreExact) {
  for (const DType dtype : {float32, float64}) {
    for (const Op op : {Op::add, Op::sub, Op::mul, Op::neg, Op::abs, Op::floor, Op::ceil, Op::trunc,
                        Op::round, Op::copysign, Op::nextafter, Op::mod, Op::eq, Op::ne, Op::lt, Op::le})
      expect_within(op, dtype, 0);
    for (const Op op : {Op::max, Op::min, Op::relu, Op::scale, Op::chain})
      expect_within(op, dtype, 0, 1e-300);
    for (const Op op : {Op::div, Op::sqrt}) expect_within(op, dtype, dtype == float64 ? 0 : 1);
    expect_within(Op::floor_div, dtype, 2);
  }
}

TEST_P(Math, FunctionsAreWithinAFewUnits) {
  for (const DType dtype : {float32, float64}) {
    for (const Op op : {Op::exp,   Op::expm1, Op::log,   Op::log1p, Op::sin,     Op::cos,  Op::tan,
                        Op::asin,  Op::acos,  Op::atan,  Op::atan2, Op::sinh,    Op::cosh, Op::tanh,
                        Op::asinh, Op::acosh, Op::atanh, Op::erf,   Op::sigmoid, Op::pow})
      expect_within(op, dtype, 4);
    for (const Op op : {Op::gelu, Op::gelu_slope}) expect_within(op, dtype, 4, 2);
  }
}

TEST_P(Math, ConversionsMatchTheHost) {
  Reals values = points_for(float64)[0];
  values.insert(values.end(), {65504, 65519.9, 65520, 0x1p-24, 0x1.8p-24, 0x1p-25, 1 + 0x1p-11, 1 + 0x3p-11,
                               1 + 0x1p-24, 0x1p31, 0x1p63});
  std::erase_if(values, [](double value) { return value != 0 && std::abs(value) < 0x1p-126; });
  for (const DType from : {float64, float32, float16, int64, int32, uint8}) {
    const Tensor x = astype(asarray(values, {.dtype = float64, .device = "cpu"}), from);
    for (const DType to : {float64, float32, float16, bfloat16, int64, int32, bool_})
      EXPECT_TRUE(close(astype(x.to(device()), to), astype(x, to), 0))
          << to_string(from) << " to " << to_string(to);
  }
}

}  // namespace
}  // namespace weft::testing
