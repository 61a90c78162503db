// Chains of kernels that threads take their rows through.
#include <gmock/gmock.h>

#include <random>

#include "backends/cpu/run/threads.hpp"
#include "support/devices.hpp"
#include "weft/weft.hpp"

namespace weft::cpu {
namespace {

using Function = std::function<Tensors(const Tensors&)>;
using ::testing::HasSubstr;
namespace F = nn::functional;

Tensor random_layer(std::mt19937& random, const Tensor& x, const Tensor& weights) {
  const int64_t rows = x.shape()[0], width = x.shape()[1];
  const auto weight = [&](int64_t outputs) {
    return reshape(sin(weights * (1 + random() % 5) * arange(outputs * width, {.dtype = x.dtype()})),
                   {outputs, width});
  };
  switch (random() % 9) {
    case 0: return F::softmax(x, {.axis = 1});
    case 1: return F::log_softmax(x, {.axis = 0});
    case 2: return x - mean(x, {.axis = 1, .keepdims = true});
    case 3: return x + flip(x, {.axis = static_cast<int64_t>(random() % 2)});
    case 4: return pad(x, {{0, 0}, {1, 2}});
    case 5: return x * cos(reshape(arange(rows, {.dtype = x.dtype()}), {rows, 1}));
    default: return tanh(F::linear(x, weight(std::array{1, 3, 10, 37, 64}[random() % 5])) / 4);
  }
}

TEST(Rows, RandomChainsGiveTheReferenceAndTheSameBitsOnAnyNumberOfThreads) {
  int in_blocks = 0;
  for (uint32_t seed = 0; seed < 24 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    const Function chain = grad([seed](const Tensors& inputs) {
      std::mt19937 random(seed);
      Tensor x = inputs[0];
      for (int layer = 0; layer < 5; ++layer) x = random_layer(random, x, inputs[1]);
      return sum(sin(x)) / 100;
    });
    random::seed(seed);
    const Tensors inputs{random::normal({std::array{53, 128, 301, 1100}[seed % 4], 5 + 11 * (seed % 5)}),
                         full({}, 0.03125)};
    std::vector<float> alone;
    for (const int threads : {1, 3, 8}) {
      set_thread_count(threads);
      const auto compiled = compile(chain);
      const Tensor result = compiled(inputs)[0];
      const std::string plan = compiled.explain({.stage = "source"}, inputs);
      in_blocks += plan.find("rows at a time") != std::string::npos ? 1 : 0;
      if (threads == 1) {
        EXPECT_TRUE(
            weft::testing::close(result * 100, weft::testing::reference(chain, inputs)[0] * 100, 2e-3))
            << plan;
        alone = result.to_vector<float>();
      }
      EXPECT_TRUE(result.to_vector<float>() == alone) << plan;
    }
  }
  EXPECT_GT(in_blocks, 24);
}

TEST(Rows, ASmallNetworksStepIsTwoPhases) {
  set_thread_count(4);
  const nn::Sequential model{nn::Linear(30, 64), nn::GELU(), nn::Linear(64, 64), nn::GELU(),
                             nn::Linear(64, 5)};
  const auto loss = [&](const Tensor& x, const Tensor& y) { return F::cross_entropy(model(x), y); };
  const Trainer trainer(model, loss, optim::Adam(model.parameters()), {.device = "cpu"});
  std::istringstream plan(
      trainer.explain({.stage = "source"}, zeros({128, 30}), zeros({128}, {.dtype = int64})));
  std::vector<std::string> phases;
  for (std::string line; std::getline(plan, line);) {
    if (line.starts_with("  ") && line[2] != ' ' && !line.ends_with("1 thread(s)")) phases.push_back(line);
  }
  EXPECT_THAT(phases, ::testing::ElementsAre(HasSubstr("32 rows at a time"), HasSubstr("side by side")));
}

}  // namespace
}  // namespace weft::cpu
