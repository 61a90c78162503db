#include <gtest/gtest.h>

#include "backends/cpu/run/threads.hpp"
#include "weft/weft.hpp"

namespace weft::cpu {
namespace {

// Long enough for the governor to try every plan.
std::vector<float> trained_outputs(int threads) {
  set_thread_count(threads);
  random::seed(3);
  const Tensor x = random::normal({1500, 37});
  const Tensor labels = argmax(random::normal({1500, 3}), {.axis = 1});
  const nn::Sequential model{nn::Linear(37, 200), nn::GELU(), nn::LayerNorm(200),
                             nn::Linear(200, 90), nn::Tanh(), nn::Linear(90, 3)};
  const auto loss = [&](const Tensor& batch, const Tensor& wanted) {
    return nn::functional::cross_entropy(model(batch), wanted);
  };
  const Trainer trainer(model, loss, optim::Adam(model.parameters()), {.device = "cpu"});
  trainer.fit(data::Loader({x, labels}, {.batch_size = 300}), {.epochs = 12, .progress = false});
  return model(x).to_vector<float>();
}

TEST(Training, GivesTheSameBitsOnAnyNumberOfThreads) {
  const std::vector<float> alone = trained_outputs(1);
  for (const int threads : {2, 8}) EXPECT_TRUE(trained_outputs(threads) == alone) << threads << " threads";
}

}  // namespace
}  // namespace weft::cpu
