// Nests that are large enough for a GPU to stream them, against the CPU's eager results.
#include "compiler/random_program.hpp"
#include "support/devices.hpp"
#include "weft/grad.hpp"
#include "weft/nn.hpp"

namespace weft::testing {
namespace streams {

namespace F = nn::functional;
using Function = std::function<Tensors(const Tensors&)>;

WEFT_DEVICE_SUITE(LargeNests);

void expect_as_eager_cpu(const Function& function, const Tensors& inputs, double tolerance) {
  const Tensors actual = compile(function)(inputs);
  set_default_device("cpu");
  Tensors on_cpu;
  for (const Tensor& input : inputs) on_cpu.push_back(input.to("cpu"));
  const Tensors expected = function(on_cpu);
  for (size_t i = 0; i < actual.size(); ++i) EXPECT_TRUE(close(actual[i], expected[i], tolerance)) << i;
}

TEST_P(LargeNests, BatchNormOverColumns) {
  const auto gradients = grad([](const Tensors& x) {
    const Tensor y = F::batch_norm(x[0], {}, {}, {.weight = x[1], .bias = x[2], .training = true});
    return sum(square(astype(y, float32) + 1) * astype(x[3], float32)) / 100;
  });
  for (const auto& [rows, columns, dtype] : {std::tuple(16400, 64, bfloat16), {2801, 202, float32}}) {
    set_default_device(device());
    const Shape shape{rows, columns};
    expect_as_eager_cpu(gradients,
                        {noise(shape, 1, dtype), noise({columns}, 2, dtype), noise({columns}, 3, dtype),
                         noise(shape, 4, dtype)},
                        dtype == float32 ? 2e-4 : 2e-2);
  }
}

TEST_P(LargeNests, PaddedReadsTakeWholeLoadsOrSingleElements) {
  const auto shifted = [](const Tensors& x) {
    return Tensors{pad(x[0], {{1, 0}, {8, 16}}) + pad(x[0], {{0, 1}, {22, 2}}) +
                   pad(x[0], {{1, 0}, {3, 21}})};
  };
  expect_as_eager_cpu(shifted, {noise({4200, 128}, 1)}, 1e-6);
}

// A rotary embedding and its gradient, and a join of three parts along the first axis.
TEST_P(LargeNests, EqualPartsAreComputedWhereTheyAreJoined) {
  const auto rotated = [](const Tensor& x, const Tensor& angles) {
    const Tensor a = x(all, slice(0, 32)), b = x(all, slice(32, 64));
    return concat({a * cos(angles) - b * sin(angles), a * sin(angles) + b * cos(angles)}, {.axis = 1});
  };
  const Function joins = [&](const Tensors& x) {
    return Tensors{rotated(x[0], x[1]),
                   grad([&](const Tensor& v) { return sum(rotated(v, x[1]) * x[0]); })(x[0]),
                   concat({log(abs(x[0]) + 1), x[0], -x[0]}, {.axis = 1})};
  };
  const Tensors inputs{noise({8300, 64}, 1), noise({32}, 2)};
  EXPECT_TRUE(device() == Device() || compile(joins).explain(inputs).find("pad(") == std::string::npos);
  expect_as_eager_cpu(joins, inputs, 1e-5);
}

TEST_P(LargeNests, ALineOfAnyLengthEndsInARaggedTile) {
  const auto line = [](const Tensors& x) {
    const Tensor y = x[0] * x[1] + 1;
    return Tensors{y, cumulative_sum(astype(x[0] > 0, int32))};
  };
  for (const auto& [length, dtype] : {std::pair(600'001, float32), {1'100'006, bfloat16}})
    expect_as_eager_cpu(line, {noise({length}, 1, dtype), noise({length}, 2, dtype)},
                        dtype == float32 ? 1e-6 : 1e-2);
}

TEST_P(LargeNests, TransposesWithAShortSide) {
  const auto turned = [](const Tensors& x) {
    return Tensors{matrix_transpose(x[0]) * 2, matrix_transpose(x[1]) * 2};
  };
  expect_as_eager_cpu(turned, {noise({60'002, 10}, 1), noise({10, 60'002}, 2)}, 1e-6);
}

TEST_P(LargeNests, ASumOverShortRunsIsCutAlongItsOuterAxis) {
  const auto means = [](const Tensors& x) { return Tensors{mean(x[0] + 1, {.axis = {0, 2}})}; };
  expect_as_eager_cpu(means, {noise({87, 16, 784}, 1)}, 1e-5);
}

TEST_P(LargeNests, OverlappingWindowsAcrossRows) {
  const auto gradient = grad([](const Tensors& x) {
    return sum(square(F::max_pool2d(x[0], {3, 1}, {.stride = {2, 1}, .padding = {1, 0}})));
  });
  expect_as_eager_cpu(gradient, {noise({4, 12, 256, 96}, 1)}, 1e-6);
}

// A GPU's variance comes from one pass, which must not cancel.
TEST_P(LargeNests, BatchNormFarFromZeroAndWithOutliers) {
  const Tensor plain = noise({600, 3, 7}, 1, float64);
  for (const Tensor& x : {plain + 1e4, plain.at(100, all, 1).set(3e4), plain.at(0, all, 0).set(-3e4)}) {
    const Tensor exact = astype(astype(x, float32), float64);
    const Tensor centred = exact - mean(exact, {.axis = {0, 2}, .keepdims = true});
    const Tensor expected = centred / sqrt(mean(square(centred), {.axis = {0, 2}, .keepdims = true}) + 1e-5);
    EXPECT_TRUE(gives([&] { return F::batch_norm(astype(x, float32), {}, {}, {.training = true}); },
                      expected.to_vector<double>(), 2e-3));
  }
}

}  // namespace streams
}  // namespace weft::testing
