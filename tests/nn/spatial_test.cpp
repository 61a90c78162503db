// Convolution, pooling, resampling and the normalisation of channels.
#include <random>

#include "nn/support.hpp"
#include "support/differences.hpp"
#include "weft/derivatives.hpp"
#include "weft/nn.hpp"

namespace weft::testing {
namespace {

namespace F = nn::functional;

WEFT_DEVICE_SUITE(Spatial);

Tensor signal(const std::vector<double>& values) { return asarray(values, {1, 1, std::ssize(values)}); }

/// A plain loop, for a square kernel and the same options on both axes.
std::vector<double> plain_convolution(const Tensor& input, const Tensor& weight, const Shape& result,
                                      int64_t stride, int64_t padding, int64_t dilation) {
  const std::vector<double> x = input.to_vector<double>(), w = weight.to_vector<double>();
  const int64_t channels = input.shape()[1], height = input.shape()[2], width = input.shape()[3];
  const int64_t in_group = weight.shape()[1], taps = weight.shape()[2],
                out_group = result[1] * in_group / channels;
  std::vector<double> y(element_count(result));
  for (int64_t i = 0; i < std::ssize(y); ++i) {
    const int64_t image = i / (result[2] * result[3]), o = image % result[1];
    for (int64_t k = 0; k < in_group * taps * taps; ++k) {
      const int64_t c = image / result[1] * channels + o / out_group * in_group + k / (taps * taps);
      const int64_t row = i / result[3] % result[2] * stride + k / taps % taps * dilation - padding;
      const int64_t column = i % result[3] * stride + k % taps * dilation - padding;
      if (row < 0 || row >= height || column < 0 || column >= width) continue;
      y[i] += x[(c * height + row) * width + column] * w[o * in_group * taps * taps + k];
    }
  }
  return y;
}

TEST_P(Spatial, RandomConvolutionsMatchAPlainLoopAndTheirGradientsAreAdjoint) {
  std::mt19937 engine(6);
  const auto pick = [&](int64_t low, int64_t high) {
    return low + static_cast<int64_t>(engine() % (high - low + 1));
  };
  for (int round = 0; round < (device() == Device("cpu") ? 60 : 3); ++round) {
    const int64_t groups = pick(1, 2), taps = pick(1, 3), stride = pick(1, 3), padding = pick(0, 3),
                  dilation = pick(1, 2);
    const Tensor x = doubles({pick(1, 3), groups * pick(1, 3), pick(5, 9), pick(5, 9)});
    const Tensor w = doubles({groups * pick(1, 4), x.shape()[1] / groups, taps, taps});
    SCOPED_TRACE(round);
    const auto conv = [&](const Tensor& a, const Tensor& b) {
      return F::conv2d(a, b, {{}, stride, padding, dilation, groups});
    };
    const Tensor y = conv(x, w), flow = doubles(y.shape());
    ASSERT_TRUE(close(y, plain_convolution(x, w, y.shape(), stride, padding, dilation), 1e-12));
    // The function is linear in each argument, so <gradient, argument> is its value.
    const auto overlaps = compile([&] {
      const auto [dx, dw] = std::get<1>(vjp(conv, x, w))(flow);
      return stack({sum(dx * x), sum(dw * w)}) - sum(y * flow);
    });
    ASSERT_TRUE(close(overlaps(), {0, 0}, 1e-10));
  }
}

TEST_P(Spatial, ConvolutionHasASecondDerivative) {
  const auto energy = [](const Tensor& v) {
    return square(F::conv1d(reshape(v, {2, 6}), reshape(sin(v), {2, 2, 3}), {.stride = 2, .padding = 1}));
  };
  EXPECT_TRUE(has_right_gradient(slope(energy), doubles({12})));
}

TEST_P(Spatial, TransposedConvolutionSpreadsByStrideAndDilation) {
  const auto all = [](const F::ConvTransposeOptions& options) {
    return [options] {
      const auto spread = [&](const Tensor& x, const Tensor& w) {
        return F::conv_transpose1d(x, w, options);
      };
      const auto [y, pull_back] = vjp(spread, signal({1, 2}), signal({1, 10}));
      const auto [dx, dw] = pull_back(signal({1, 2, 3, 4}));
      return concat({y, dx, dw}, {.axis = 2});
    };
  };
  EXPECT_TRUE(gives(all({.stride = 2}), {1, 10, 2, 20, 21, 43, 7, 10}));
  EXPECT_TRUE(gives(all({.dilation = 2}), {1, 2, 10, 20, 31, 42, 5, 11}));
}

TEST_P(Spatial, SamePaddingAddsMoreOnTheRight) {
  EXPECT_TRUE(
      gives([] { return F::conv1d(signal({1, 2, 3}), signal({1, 10}), {.padding = "same"}); }, {21, 32, 3}));
  const nn::Conv1d layer(1, 1, 2,
                         {.padding = "same", .bias = false, .padding_mode = "circular", .dtype = float64});
  layer.weight().assign(signal({1, 10}));
  EXPECT_TRUE(close(layer(signal({1, 2, 3})), {21, 32, 13}));
}

TEST_P(Spatial, MaxPoolingGivesATieToTheFirstAndNothingToPadding) {
  const auto overlapping = [](const Tensor& x) { return F::max_pool1d(x, 2, {.stride = 1}); };
  EXPECT_TRUE(gives([&] { return slope(overlapping)(signal({1, 5, 2})); }, {0, 2, 0}));
  const auto padded = [](const Tensor& x) { return F::max_pool1d(x, 2, {.stride = 1, .padding = 1}); };
  EXPECT_TRUE(gives([&] { return padded(signal({-3, -1})); }, {-3, -1, -1}));
  EXPECT_TRUE(close(slope(padded)(signal({-inf, -inf})), {2, 1}));
  const Tensor tied = reshape(signal({0, 4, 4, 0}), {1, 2, 2});
  EXPECT_TRUE(gives([&] { return slope(nn::MaxPool2d(2))(tied); }, {0, 1, 0, 0}));
}

TEST_P(Spatial, AveragesAndResamplingFollowTheirDefinitions) {
  const Tensor x = signal({1, 2, 4, 8, 16});
  EXPECT_TRUE(close(F::avg_pool1d(x, 3, {.stride = 2, .padding = 1}), {1, 14.0 / 3, 8}));
  EXPECT_TRUE(close(F::avg_pool1d(x, 2, {.ceil_mode = true}), {1.5, 6, 16}));
  EXPECT_TRUE(close(F::adaptive_avg_pool1d(x, 3), {1.5, 14.0 / 3, 12}));
  EXPECT_TRUE(close(F::adaptive_max_pool1d(x, 3), {2, 8, 16}));
  EXPECT_TRUE(close(F::interpolate(x, {.size = 7}), {1, 1, 2, 4, 4, 8, 16}));
  EXPECT_TRUE(close(F::interpolate(signal({0, 4}), {.scale_factor = 2, .mode = "linear"}), {0, 1, 3, 4}));
  EXPECT_TRUE(close(F::pixel_shuffle(reshape(arange(8), {4, 1, 2}), 2), {0, 2, 1, 3, 4, 6, 5, 7}));
  const auto chain = [](const Tensor& v) {
    const Tensor wide = F::interpolate(v, {.size = 8, .mode = "linear"});
    return square(F::avg_pool1d(wide, 3, {.stride = 2, .padding = 1, .count_include_pad = false}));
  };
  EXPECT_TRUE(has_right_gradient(chain, x));
}

TEST_P(Spatial, BatchNormUpdatesItsStatisticsOnceAStep) {
  for (const bool compiled : {false, true}) {
    const nn::BatchNorm1d layer(1);
    const auto step = slope([&](const Tensor& x) { return square(layer(x)); });
    const Tensor x = reshape(asarray({1.0f, 3.0f}), {2, 1});
    EXPECT_TRUE(close(compiled ? compile(step)(x) : step(x), {0, 0}, 1e-4));
    EXPECT_TRUE(raises<ShapeError>([&] { layer(ones({1, 1})); }, {"more than one value", "(1, 1)"}));
    const TensorDict state = layer.state_dict();
    EXPECT_TRUE(close(state.at("running_mean"), std::vector{0.2}));
    EXPECT_TRUE(close(state.at("running_var"), std::vector{1.1}));
    EXPECT_EQ(state.at("num_batches_tracked").item<int>(), 1);
    layer.eval();
    EXPECT_TRUE(close(layer(x), {0.8 / std::sqrt(1.10001), 2.8 / std::sqrt(1.10001)}));
  }
}

TEST_P(Spatial, NormalisationHoldsFarFromZeroAndHasASecondDerivative) {
  const Tensor far = reshape(asarray({10000.0f, 10001.0f, 10002.0f}), {1, 1, 3});
  EXPECT_TRUE(gives([&] { return F::instance_norm(far); }, {-1.224736, 0, 1.224736}));
  EXPECT_TRUE(close(F::rms_norm(signal({1, 7}), {2}), {0.2, 1.4}));
  const Tensor w = doubles({4});
  const auto grouped = [&](const Tensor& x) { return sin(F::group_norm(x, 2, {.weight = w})); };
  const auto twice = compile(slope(grouped));
  EXPECT_TRUE(has_right_gradient([&](const Tensor& x) { return twice(x); }, doubles({2, 4, 2})));
}

TEST(SpatialPlan, BiasResidualAndActivationAreAProductsEpilogueOrElseOnePass) {
  for (const int64_t taps : {1, 3}) {
    const nn::Conv2d layer(16, 16, taps, {.padding = taps / 2});
    const auto block =
        compile([&](const Tensor& x, const Tensor& z) { return F::relu(0.5 * layer(x) + 2 * z); });
    const Tensor x = zeros({2, 16, 8, 8});
    const std::string plan = block.explain({.stage = "source"}, x, x);
    const size_t sums = plan.find(taps == 1 ? "product" : "convolution");
    ASSERT_NE(sums, std::string::npos) << plan;
    EXPECT_EQ(std::ranges::count(plan.substr(sums), '\n'), taps == 1 ? 1 : 2) << plan;
  }
}

TEST(SpatialErrors, NameTheCauseAndTheFix) {
  const nn::Conv2d layer(3, 4, 5);
  EXPECT_TRUE(raises<ShapeError>([&] { layer(zeros({1, 8, 8, 3})); }, {"Conv2d", "3 channel", "moveaxis"}));
  EXPECT_TRUE(raises<ShapeError>([&] { layer(zeros({1, 3, 4, 8})); }, {"spans 5", "only 4", "padding"}));
  EXPECT_TRUE(raises<ShapeError>([&] { layer(zeros({8, 8})); }, {"(N, C, H, W)", "(8, 8)"}));
  EXPECT_TRUE(raises<TypeError>([&] { layer(doubles({3, 8, 8})); }, {"float64", "astype"}));
  EXPECT_TRUE(raises<ValueError>([] { nn::Conv2d(3, 4, 1, {.groups = 2}); }, {"groups", "3 channels"}));
  EXPECT_TRUE(raises<ValueError>([] { nn::Conv2d(3, 4, {1, 2, 3}); }, {"kernel_size", "(1, 2, 3)"}));
  EXPECT_TRUE(
      raises<ValueError>([] { nn::Conv1d(1, 1, 3, {.stride = 2, .padding = "same"}); }, {"stride of 1"}));
  EXPECT_TRUE(raises<ValueError>([] { nn::MaxPool2d(2, {.padding = 2}); }, {"at most half"}));
  EXPECT_TRUE(raises<ValueError>([] { nn::Upsample({.mode = "nearest"}); }, {"size", "scale_factor"}));
  EXPECT_TRUE(
      raises<ShapeError>([] { nn::BatchNorm2d(3)(zeros({2, 4, 5, 5})); }, {"(N, 3, H, W)", "(2, 4, 5, 5)"}));
  EXPECT_EQ(layer(zeros({0, 3, 8, 8})).shape(), (Shape{0, 4, 4, 4}));
}

}  // namespace
}  // namespace weft::testing
