
#include "nn/support.hpp"
#include "support/differences.hpp"
#include "weft/nn.hpp"

namespace weft::testing {
namespace {

namespace F = nn::functional;

WEFT_DEVICE_SUITE(Losses);

Tensor logits_gradient(const Tensor& logits, const Tensor& target) {
  return grad([&](const Tensor& x) { return F::cross_entropy(x, target); })(logits);
}

TEST_P(Losses, CrossEntropyOfHugeLogitsIsExact) {
  const Tensor logits = asarray({{1000.0, 0.0, -1000.0}});
  for (const Tensor& target : {asarray({1}), asarray({{0.0, 1.0, 0.0}})}) {
    EXPECT_TRUE(gives([&] { return F::cross_entropy(logits, target); }, {1000}));
    EXPECT_TRUE(gives([&] { return logits_gradient(logits, target); }, {1, -1, 0}));
  }
  EXPECT_TRUE(gives([&] { return F::cross_entropy(logits(0), asarray(1)); }, {1000}));
  EXPECT_TRUE(gives([] { return F::cross_entropy(asarray({{0.0, -inf}}), asarray({{1.0, 0.0}})); }, {0}));
}

TEST_P(Losses, IgnoredRowsLeakNothing) {
  const Tensor logits = asarray({{0.0, 1.0}, {-inf, -inf}});
  EXPECT_TRUE(gives([&] { return F::cross_entropy(logits, asarray({1, -100})); }, {0.313262}));
  EXPECT_TRUE(
      gives([&] { return logits_gradient(logits, asarray({1, -100})); }, {0.268941, -0.268941, 0, 0}));
  EXPECT_TRUE(gives([&] { return F::cross_entropy(logits, asarray({-100, -100})); }, {0}));
  EXPECT_TRUE(gives([&] { return logits_gradient(logits, asarray({-100, -100})); }, {0, 0, 0, 0}));
}

TEST_P(Losses, ALabelOutOfRangeIsNamed) {
  const auto loss = [](const Tensor& labels) { return F::cross_entropy(eye(2, {.n_cols = 3}), labels); };
  EXPECT_TRUE(raises<IndexError>([&] { loss(asarray({0, 7})).item<float>(); }, {"7"}));
  EXPECT_TRUE(raises<IndexError>([&] { compile(loss)(asarray({-1, 0})).item<float>(); }, {"-1"}));
  EXPECT_TRUE(close(loss(asarray({0, 2})), {std::log(2 + std::exp(1.0)) - 0.5}));
}

/// PyTorch's documented formula, in plain loops over logits of shape (2, 3, 2).
std::vector<double> expected_loss(const Tensor& logits, const Tensor& target,
                                  const F::CrossEntropyOptions& options) {
  const std::vector<double> x = logits.to_vector<double>(), t = target.to_vector<double>();
  const std::vector<double> w =
      options.weight.defined() ? options.weight.to_vector<double>() : std::vector(3, 1.0);
  const bool labels = target.ndim() == 2;
  std::vector<double> rows(4);
  double total = 0, divisor = 0;
  for (int row = 0; row < 4; ++row) {
    if (labels && t[row] == static_cast<double>(options.ignore_index)) continue;
    const int first = row / 2 * 6 + row % 2;
    const double normaliser = std::exp(x[first]) + std::exp(x[first + 2]) + std::exp(x[first + 4]);
    for (int c = 0; c < 3; ++c) {
      const double q = labels ? (t[row] == c ? 1 : 0) : t[first + 2 * c];
      const double smoothed = q * (1 - options.label_smoothing) + options.label_smoothing / 3;
      rows[row] -= w[c] * smoothed * std::log(std::exp(x[first + 2 * c]) / normaliser);
    }
    total += rows[row];
    divisor += labels ? w[static_cast<size_t>(t[row])] : 1;
  }
  if (options.reduction == "none") return rows;
  return {options.reduction == "sum" ? total : total / divisor};
}

TEST_P(Losses, CrossEntropyFollowsItsFormulaWithEveryOption) {
  random::seed(1);
  const Tensor logits = random::normal({2, 3, 2}, {.dtype = float64});
  const Tensor labels = asarray({{2, 1}, {0, 2}}, {.dtype = int32});
  const Tensor probabilities = random::uniform({2, 3, 2}, {.dtype = float64});
  const Tensor weight = asarray({0.5, 2.0, 3.0}, {.dtype = float64});
  const std::vector<F::CrossEntropyOptions> choices{
      {},
      {.weight = weight, .ignore_index = 1},
      {.reduction = "sum", .label_smoothing = 0.2},
      {.weight = weight, .label_smoothing = 0.1},
      {.weight = weight, .ignore_index = 0, .reduction = "none"}};
  for (const F::CrossEntropyOptions& options : choices) {
    for (const Tensor& target : {labels, probabilities}) {
      const auto loss = [&](const Tensor& x) { return F::cross_entropy(x, target, options); };
      EXPECT_TRUE(gives([&] { return loss(logits); }, expected_loss(logits, target, options), 1e-12));
      EXPECT_TRUE(has_right_gradient(loss, logits));
    }
    EXPECT_TRUE(has_right_gradient([&](const Tensor& t) { return F::cross_entropy(logits, t, options); },
                                   probabilities));
  }
  EXPECT_TRUE(has_right_gradient([&](const Tensor& x) { return logits_gradient(x, labels); }, logits));
}

TEST_P(Losses, MeanSquaredErrorHasThreeReductions) {
  const Tensor a = asarray({{1.0, 2.0}, {3.0, 4.0}}), b = asarray({{0.0, 2.0}, {5.0, 1.0}});
  EXPECT_TRUE(gives([&] { return F::mse_loss(a, b); }, {3.5}));
  EXPECT_TRUE(gives([&] { return F::mse_loss(a, b, {"sum"}); }, {14}));
  EXPECT_TRUE(gives([&] { return F::mse_loss(a, b, {"none"}); }, {1, 0, 4, 9}));
  EXPECT_TRUE(
      gives([&] { return grad([&](const Tensor& x) { return F::mse_loss(x, b); })(a); }, {0.5, 0, -1, 1.5}));
  EXPECT_TRUE(
      close(F::mse_loss(ones({70'000}, {.dtype = float16}), zeros({70'000}, {.dtype = float16})), {1.0}));
}

TEST_P(Losses, MistakesAreExplained) {
  EXPECT_TRUE(raises<ShapeError>([] { F::mse_loss(zeros({3, 1}), zeros({3})); }, {"(3, 1)", "(3,)"}));
  EXPECT_TRUE(
      raises<ShapeError>([] { F::cross_entropy(zeros({3, 1}), zeros({3})); }, {"(3, 1)", "(3,)", "int64"}));
  EXPECT_TRUE(raises<ValueError>([] { F::mse_loss(zeros({3}), zeros({3}), {"avg"}); }, {"avg", "mean"}));
  const auto by_weight = [](const Tensor& w) {
    return F::cross_entropy(zeros({1, 2}), asarray({0}), {.weight = w});
  };
  EXPECT_TRUE(raises<ShapeError>([&] { by_weight(ones({3})); }, {"(2,)", "(3,)"}));
  EXPECT_TRUE(raises<ValueError>([&] { grad(by_weight)(ones({2})); }, {"cross_entropy", "no gradient"}));
  const auto stopped = [&](const Tensor& w) { return by_weight(2 * stop_gradient(w)) + sum(w); };
  EXPECT_TRUE(gives([&] { return grad(stopped)(ones({2})); }, {1, 1}));
}

TEST_P(Losses, OtherLossesStayFiniteAtTheirEdges) {
  const Tensor logits = asarray({1000.0, -1000.0, 0.0}), right = asarray({1.0, 1.0, 0.0});
  const auto binary = [&](const Tensor& x) { return nn::BCEWithLogitsLoss({.reduction = "sum"})(x, right); };
  EXPECT_TRUE(gives([&] { return binary(logits); }, {1000.693147}));
  EXPECT_TRUE(gives([&] { return grad(binary)(logits); }, {0, -1, 0.5}));
  EXPECT_TRUE(gives([&] { return F::binary_cross_entropy(asarray({1.0, 0.0, 0.0}), right, {{}, "none"}); },
                    {0, 100, 0}));
  EXPECT_TRUE(gives([&] { return F::kl_div(log(right / 4), right / 2, {"sum"}); }, {0.693147}));
  EXPECT_TRUE(gives([&] { return F::nll_loss(log(right), asarray(-100)); }, {0}));
  EXPECT_TRUE(raises<IndexError>([&] { F::nll_loss(logits, asarray(3)).item<float>(); }, {"3"}));
  EXPECT_TRUE(raises<ValueError>([&] { F::kl_div(right, right, {"batch"}); }, {"batchmean"}));
  EXPECT_TRUE(raises<ShapeError>([&] { F::huber_loss(zeros({3, 1}), right); }, {"(3, 1)", "(3,)"}));
}

TEST(LossModules, KeepTheirWeightsAsBuffers) {
  const nn::NLLLoss loss({.weight = asarray({1.0, 1.0}), .reduction = "sum"});
  loss.load_state_dict({{"weight", asarray({2.0, 5.0})}});
  EXPECT_TRUE(close(loss(asarray({-1.0, -3.0}), asarray(1)), {15.0}));
  EXPECT_EQ(to_string(nn::Hardtanh()), "Hardtanh(min_val=-1, max_val=1)");
  EXPECT_TRUE(close(nn::Sequential{nn::LeakyReLU(0.5), nn::ReLU6()}(asarray({-2.0, 9.0})), {0, 6}));
}

}  // namespace
}  // namespace weft::testing
