#include <numbers>

#include "nn/support.hpp"
#include "support/differences.hpp"
#include "weft/nn.hpp"

namespace weft::testing {
namespace {

namespace F = nn::functional;

WEFT_DEVICE_SUITE(Functional);

TEST_P(Functional, InfiniteEntriesOfSoftmaxShareTheMass) {
  EXPECT_TRUE(gives([] { return F::softmax(asarray({inf, 2.0})); }, {1, 0}, 0));
  EXPECT_TRUE(gives([] { return F::softmax(asarray({inf, inf, 0.0})); }, {0.5, 0.5, 0}, 0));
  EXPECT_TRUE(gives([] { return F::softmax(asarray({-inf, 2.0})); }, {0, 1}, 0));
  EXPECT_TRUE(gives([] { return F::softmax(asarray({nan, inf, 2.0})); }, {nan, nan, nan}));
  EXPECT_TRUE(gives([] { return F::log_softmax(asarray({inf, inf, 0.0})); },
                    {-std::numbers::ln2, -std::numbers::ln2, -inf}));
}

TEST_P(Functional, SoftmaxFollowsItsDefinitionAlongEachAxis) {
  random::seed(1);
  const Tensor x = doubles({2, 3, 2});
  for (const int64_t axis : {0, 1, -1}) {
    const Tensor expected = exp(x) / sum(exp(x), {.axis = axis, .keepdims = true});
    EXPECT_TRUE(gives([&] { return F::softmax(x, {axis}); }, expected.to_vector<double>(), 1e-12));
    EXPECT_TRUE(gives([&] { return F::log_softmax(x, {axis}); }, log(expected).to_vector<double>(), 1e-12));
    EXPECT_TRUE(has_right_gradient([&](const Tensor& v) { return F::softmax(v, {axis}); }, x));
    EXPECT_TRUE(has_right_gradient([&](const Tensor& v) { return F::log_softmax(v, {axis}); }, x));
  }
  EXPECT_TRUE(has_right_gradient(slope([](const Tensor& v) { return square(F::softmax(v)); }), x));
  EXPECT_EQ(F::softmax(zeros({0, 3})).shape(), (Shape{0, 3}));
  EXPECT_TRUE(close(F::softmax(asarray(5.0)), {1.0}));
}

TEST_P(Functional, TheLogarithmOfASoftmaxStaysFinite) {
  const Tensor x = asarray({1000.0, 0.0, -1000.0});
  const auto loss = [](const Tensor& v) { return -log(F::softmax(v))(1); };
  EXPECT_TRUE(close(compile(loss)(x), {1000.0}));
  EXPECT_TRUE(gives([&] { return grad(loss)(x); }, {1, -1, 0}));
  // By the probabilities themselves, the slope is still 1 / p.
  EXPECT_TRUE(gives([] { return slope(log)(F::softmax(zeros({2}))); }, {2, 2}));
}

TEST_P(Functional, ActivationsAreRightInTheTails) {
  const Tensor x = asarray({-12.0, 12.0, 100.0});
  for (const char* form : {"none", "tanh"}) {
    const auto gelu = [=](const Tensor& v) { return F::gelu(v, {form}); };
    EXPECT_TRUE(gives([&] { return gelu(x); }, {0, 12, 100}));
    EXPECT_TRUE(gives([&] { return slope(gelu)(x); }, {0, 1, 1}));
  }
  EXPECT_TRUE(gives([] { return nn::Tanh()(asarray({-50.0, 50.0})); }, {-1, 1}, 0));
  EXPECT_TRUE(gives([] { return F::sigmoid(asarray({-200.0, 0.0, 200.0})); }, {0, 0.5, 1}));
  EXPECT_TRUE(
      gives([] { return F::softplus(asarray({-200.0, -20.0, 0.0, 200.0})) * asarray({1.0, 1e9, 1.0, 1.0}); },
            {0, 2.0611537, 0.6931472, 200}));
}

TEST_P(Functional, KinksAndSmoothPointsHaveTheirSlopes) {
  const Tensor x = asarray({-1000.0, 0.0, 1000.0});
  const auto softplus = [](const Tensor& v) { return F::softplus(v); };
  EXPECT_TRUE(gives([&] { return slope(F::relu)(x); }, {0, 0, 1}));
  EXPECT_TRUE(gives([&] { return slope(softplus)(x); }, {0, 0.5, 1}));
  EXPECT_TRUE(gives([&] { return slope(slope(softplus))(x); }, {0, 0.25, 0}));
}

TEST_P(Functional, ActivationsFollowTheirFormulas) {
  random::seed(2);
  const Tensor x = doubles({7});
  const Tensor inner = std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x);
  EXPECT_TRUE(close(F::gelu(x), x * (1 + erf(x / std::numbers::sqrt2)) / 2, 1e-12));
  EXPECT_TRUE(close(F::gelu(x, {"tanh"}), x * (1 + tanh(inner)) / 2, 1e-12));
  EXPECT_TRUE(close(F::softplus(x, {.beta = 3}), log(1 + exp(3 * x)) / 3, 1e-12));
  EXPECT_TRUE(has_right_gradient([](const Tensor& v) { return F::gelu(v, {"tanh"}) + F::gelu(v); }, x));
  EXPECT_TRUE(raises<ValueError>([&] { F::gelu(x, {"fast"}); }, {"tanh", "fast"}));
}

TEST_P(Functional, LinearIsAProductWithTheTransposePlusTheBias) {
  random::seed(3);
  const Tensor w = doubles({4, 3}), b = doubles({4});
  for (const Shape& shape : {Shape{3}, Shape{1, 3}, Shape{2, 2, 3}, Shape{0, 3}}) {
    const Tensor x = doubles(shape);
    const Tensor product = matmul(x, matrix_transpose(w));
    EXPECT_TRUE(close(F::linear(x, w), product, 1e-12));
    EXPECT_TRUE(gives([&] { return F::linear(x, w, b); }, (product + b).to_vector<double>(), 1e-12));
  }
  const Tensor x = doubles({2, 2, 3});
  EXPECT_TRUE(has_right_gradient([&](const Tensor& v) { return F::linear(v, w, b); }, x));
  EXPECT_TRUE(has_right_gradient([&](const Tensor& v) { return F::linear(x, v, b); }, w));
  EXPECT_TRUE(has_right_gradient([&](const Tensor& v) { return F::linear(x, w, v); }, b));
}

TEST_P(Functional, LayerNormIsAccurateFarFromZero) {
  EXPECT_TRUE(gives([] { return F::layer_norm(asarray({10000.0, 10001.0, 10002.0}), {3}); },
                    {-1.224736, 0, 1.224736}));
  random::seed(4);
  const Tensor x = doubles({2, 2, 3}), w = doubles({2, 3}), b = doubles({2, 3});
  const Tensor centred = x - mean(x, {.axis = {1, 2}, .keepdims = true});
  const Tensor spread = sqrt(mean(square(centred), {.axis = {1, 2}, .keepdims = true}) + 1e-5);
  EXPECT_TRUE(close(F::layer_norm(x, {2, 3}, {w, b}), centred / spread * w + b, 1e-12));
  EXPECT_TRUE(has_right_gradient([&](const Tensor& v) { return F::layer_norm(v, {2, 3}, {w, b}); }, x));
  EXPECT_TRUE(has_right_gradient([&](const Tensor& v) { return F::layer_norm(x, {2, 3}, {v, b}); }, w));
  EXPECT_TRUE(raises<ShapeError>([&] { nn::LayerNorm(4)(x); }, {"LayerNorm", "(4,)", "(2, 2, 3)"}));
}

TEST_P(Functional, CompiledDropoutDrawsANewMaskThatBackwardShares) {
  const nn::Dropout dropout(0.25);
  const Tensor x = ones({2000});
  const auto both = compile([=](const Tensor& v) {
    const auto total = [&](const Tensor& u) {
      const Tensor dropped = dropout(u);
      return std::tuple(sum(dropped), dropped);
    };
    return grad(total, wrt<0>, has_aux)(v);
  });
  random::seed(5);
  const auto [gradient, first] = both(x);
  const Tensor second = std::get<1>(both(x));
  EXPECT_TRUE(close(gradient, first));
  EXPECT_FALSE(close(first, second));
  EXPECT_NEAR(mean(first == 0).item<double>(), 0.25, 0.04);
  EXPECT_TRUE(close(max(first), {4.0 / 3}));
  random::seed(5);
  EXPECT_TRUE(close(std::get<1>(both(x)), first));
  dropout.eval();
  EXPECT_TRUE(close(std::get<1>(both(x)), x));
  EXPECT_TRUE(gives([] { return nn::Dropout(1)(asarray({1.0, inf})); }, {0, 0}));
  EXPECT_TRUE(raises<ValueError>([] { nn::Dropout(1.5); }, {"Dropout", "1.5"}));
}

TEST_P(Functional, DirectionsSurviveFloat16AndZero) {
  const Tensor x = astype(reshape(asarray({3000.0, 4000.0, 0.0, 0.0}), {2, 2}), float16);
  EXPECT_EQ(F::normalize(x).dtype(), float16);
  EXPECT_TRUE(gives([&] { return astype(F::normalize(x), float32); }, {0.6, 0.8, 0, 0}, 1e-3));
  EXPECT_TRUE(gives([&] { return astype(F::cosine_similarity(x, flip(x, {1})), float32); }, {0.96, 0}, 1e-3));
}

}  // namespace
}  // namespace weft::testing
