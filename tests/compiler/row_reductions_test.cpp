// Chains of reductions along rows, in frames of every kind, against the reference evaluator.
#include "compiler/random_program.hpp"
#include "support/devices.hpp"
#include "weft/grad.hpp"
#include "weft/nn/functional.hpp"
#include "weft/nn/normalization.hpp"

namespace weft::testing {
namespace {

WEFT_DEVICE_SUITE(RowReductions);

namespace functional = nn::functional;
using Chain = std::function<Tensors(const Tensors&)>;

// On a GPU, a plan of one launch must be a row reduction. Tiny ones with more may keep their row chains.
::testing::AssertionResult reduces_rows_rightly(const Chain& chain, const Tensors& inputs,
                                                bool is_eager = false) {
  const auto compiled = compile(chain);
  const std::string plan = compiled.explain(inputs);
  if (default_device() != Device() && plan.find("a row reduction") == std::string::npos &&
      plan.find(" 1 launches") != std::string::npos)
    return ::testing::AssertionFailure() << "no row reduction in " << plan;
  const Tensors expected = reference(chain, inputs);
  const Tensors actual = is_eager ? chain(inputs) : compiled(inputs);
  const DType dtype = inputs[0].dtype();
  for (size_t i = 0; i < actual.size(); ++i) {
    auto result = close(actual[i], expected[i], dtype == float64 ? 1e-10 : (dtype == float32 ? 5e-5 : 3e-2));
    if (!result)
      return result << " in result " << i << " for " << shape_text(inputs[0].shape()) << "\n" << plan;
  }
  return ::testing::AssertionSuccess();
}

// The inputs are two arrays (a, b, width, inner) and a weight (width, 1).
Tensors random_chain(uint32_t seed, const Tensors& inputs) {
  std::mt19937 random(seed);
  const ReduceOptions along{.axis = 2, .keepdims = true};
  Tensor x = inputs[0];
  Tensors results;
  for (uint32_t count = 1 + random() % 2; count > 0; --count) {
    const std::array neighbours{x, x + inputs[1], x * inputs[2], x + flip(inputs[1], {.axis = 2}),
                                x * inputs[1](all, slice(0, 1))};
    x = neighbours[random() % neighbours.size()];
    if (random() % 3 == 0) results.push_back(x);
    const std::array row_reductions{functional::softmax(x, {2}) * 8, functional::log_softmax(x, {2}),
                                    x - logsumexp(x, along),
                                    (x - mean(x, along)) / sqrt(mean(x * x, along) + 1),
                                    where(any(x > 0.9, along), x, x - min(x, along))};
    if (random() % 3 == 0) results.push_back(max(x, along));
    x = row_reductions[random() % row_reductions.size()];
  }
  results.push_back(x);
  return results;
}

// The long rows are read again in each pass, so a result that is ready in the first must not replace them
// yet.
TEST_P(RowReductions, AnInputIsOverwrittenOnlyAfterItsLastPass) {
  const Chain chain = [](const Tensors& x) {
    const ReduceOptions along{.axis = 1, .keepdims = true};
    const Tensor spent = cumulative_sum(x[0], {.axis = 0}), early = sin(spent);
    const Tensor late = mean(square(early - max(early, along)), along);
    return Tensors{cumulative_sum(early, {.axis = 0}), cumulative_sum(late, {.axis = 0})};
  };
  for (const int64_t width : {3000, 30'000})
    EXPECT_TRUE(reduces_rows_rightly(chain, {noise({6, width}, 1)})) << width;
}

TEST_P(RowReductions, RandomFramesGiveTheReferenceResults) {
  const char* effort = std::getenv("WEFT_TEST_EFFORT");
  const uint32_t count = 24 * (effort != nullptr ? std::stoi(effort) : 1);
  for (uint32_t seed = 0; seed < count && !HasFailure(); ++seed) {
    std::mt19937 random(seed);
    const auto size = [&](int bits) {
      const uint32_t limit = 2U << random() % bits;
      return static_cast<int64_t>(1 + random() % limit);
    };
    const int64_t inner = seed % 2 == 0 ? 1 : size(4) << random() % 3;
    const int64_t width = (1 + size(inner == 1 ? 10 : 7)) << random() % 4;
    const int64_t rows = std::clamp<int64_t>(8000 / (width * inner), 1, size(7));
    const Shape shape{size(1), rows, width, inner};
    const DType dtype = std::array{float32, float64, float32, bfloat16, float32}[seed % 5];
    const Tensors inputs{noise(shape, seed, dtype), noise(shape, seed + 1, dtype),
                         noise({width, 1}, 0, dtype)};
    const Chain chain = [=](const Tensors& x) { return random_chain(seed, x); };
    const Chain gradient = [&](const Tensors& x) {
      return Tensors{
          grad([&](const Tensor& first) { return sum(chain({first, x[1], x[2]}).back() * x[1]); })(x[0])};
    };
    EXPECT_TRUE(reduces_rows_rightly(dtype == float64 ? gradient : chain, inputs, seed % 7 == 0))
        << "seed " << seed;
  }
}

TEST_P(RowReductions, SeveralBlocksShareALongRowWhateverItsTotalsAre) {
  const Chain chain = [](const Tensors& x) {
    const ReduceOptions along{.axis = 1, .keepdims = true};
    const Tensor peak = max(x[0], along);
    const Tensor steps = astype(x[0] * 100, int32);
    return Tensors{functional::softmax(x[0], {1}) * 1000, peak,
                   where(any(x[0] > 0.99995, along), x[0], x[0] - peak) +
                       sum(x[0] > 0.999, {.axis = 1, .keepdims = true}),
                   steps - min(steps, along)};
  };
  const std::vector<std::pair<Shape, DType>> inputs{{{3, 13'001}, float32},
                                                    {{2, 20'000}, bfloat16},
                                                    {{2, 7002}, float64},
                                                    {{1, 801, 37}, float32},
                                                    {{2, 900, 40}, float32}};
  for (const auto& [shape, dtype] : inputs) {
    for (const bool is_eager : {false, true})
      EXPECT_TRUE(reduces_rows_rightly(chain, {noise(shape, 0, dtype)}, is_eager));
  }
}

TEST_P(RowReductions, RowsThatAreTooLongForRegistersAreReadAgain) {
  const Chain chain = [](const Tensors& x) {
    return Tensors{functional::log_softmax(x[0] + x[1], {1}) * x[0] * x[1]};
  };
  for (const Shape& shape : std::vector<Shape>{{1, 24'001}, {1, 32'000}, {1, 2499, 8}, {1, 200'003}}) {
    EXPECT_TRUE(reduces_rows_rightly(chain, {noise(shape, 0), noise(shape, 1)}));
  }
}

TEST_P(RowReductions, ALongFormulaOnShortRowsStaysInsideThem) {
  const Chain chain = [](const Tensors& x) {
    Tensor y = x[0];
    for (int i = 0; i < 105; ++i) y = sqrt(abs(y)) * x[0];
    return Tensors{y - mean(y, {.axis = 1, .keepdims = true})};
  };
  EXPECT_TRUE(reduces_rows_rightly(chain, {noise({2, 7001}, 0)}));
}

TEST_P(RowReductions, TheLargestOfHugeProductsIsStillEqualToItself) {
  const auto chain = [](const Tensor& x) { return functional::softmax(x * 3.3e11); };
  const Tensor x = noise({40, 64}, 0);
  EXPECT_TRUE(close(sum(compile(chain)(x), {.axis = 1}), std::vector<double>(40, 1)));
}

TEST_P(RowReductions, SoftmaxAddsUpToOneOverSeveralAxes) {
  const Tensor x = noise({3, 5, 4, 6}, 0);
  for (const Axes& axes : {Axes{1, 2}, Axes{-1, 0}, Axes()}) {
    const Tensor expected = exp(x) / sum(exp(x), {.axis = axes, .keepdims = true});
    EXPECT_TRUE(gives([&] { return functional::softmax(x, {axes}); }, expected.to_vector<double>()));
  }
  EXPECT_TRUE(raises<ShapeError>([&] { (void)functional::log_softmax(x, {{0, 4}}); }, {"log_softmax", "4"}));
}

TEST_P(RowReductions, LayerNormHasTheGradientsOfItsFormula) {
  const auto formula = [](const Tensors& x) {
    const ReduceOptions along{.axis = -1, .keepdims = true};
    const Tensor centred = x[0] - mean(x[0], along);
    return centred / sqrt(mean(square(centred), along) + 1e-5) * x[1] + x[2];
  };
  const auto layer = [](const Tensors& x) {
    return functional::layer_norm(x[0], x[1].shape(), {x[1], x[2]});
  };
  const auto gradients = [](const auto& function) {
    return grad([=](const Tensors& x) { return sum(sin(function(x))); });
  };
  for (const Shape& shape : std::vector<Shape>{{3, 7, 50}, {9, 251, 66}, {11, 128, 400}}) {
    const Tensors inputs{noise(shape, 0), noise({shape[2]}, 1), noise({shape[2]}, 2)};
    const Tensors expected = reference(gradients(formula), inputs);
    for (const Tensors& actual : {gradients(layer)(inputs), compile(gradients(layer))(inputs)}) {
      for (size_t i = 0; i < actual.size(); ++i) EXPECT_TRUE(close(actual[i], expected[i], 1e-3)) << i;
    }
  }
}

TEST_P(RowReductions, RmsNormHasTheGradientsOfItsFormula) {
  const Tensors inputs{noise({700, 48}, 0), noise({48}, 1)};
  const Chain formula = grad([](const Tensors& x) {
    return sum(sin(x[0] / sqrt(mean(square(x[0]), {.axis = 1, .keepdims = true}) + 0.25) * x[1]));
  });
  const Chain layer =
      grad([](const Tensors& x) { return sum(sin(functional::rms_norm(x[0], {48}, {x[1], 0.25}))); });
  const Tensors expected = reference(formula, inputs);
  for (const Tensors& actual : {layer(inputs), compile(layer)(inputs)}) {
    for (size_t i = 0; i < actual.size(); ++i) EXPECT_TRUE(close(actual[i], expected[i], 2e-4)) << i;
  }
}

TEST_P(RowReductions, CrossEntropyPicksEachRowsLabelAndChecksIt) {
  const Tensor logits = noise({60, 1001}, 0) * 9;
  const Tensor labels = where(arange(60) % 7 == 0, -100, arange(60) * 50 % 1001);
  const Chain both = [](const Tensors& x) {
    const auto loss = [&](const Tensor& z) {
      return functional::cross_entropy(z, x[1], {.reduction = "sum"});
    };
    return Tensors{loss(x[0]), grad(loss)(x[0])};
  };
  EXPECT_TRUE(reduces_rows_rightly(both, {logits, labels}));
  EXPECT_TRUE(
      raises<IndexError>([&] { (void)both({logits, labels * 0 + 1001})[0].item<float>(); }, {"1001"}));
}

}  // namespace
}  // namespace weft::testing
