// Batches that are more than a list of tensors.
#include "train/problem.hpp"

namespace weft::testing {
namespace {

WEFT_DEVICE_SUITE(TreeBatches);

TEST_P(TreeBatches, TheLossGetsItsTreesBack) {
  const Tensor x = Problem::inputs(8, 3), y = x * 2, weights = abs(x);
  const nn::Linear model(3, 3), twin = model.clone();
  const auto error_of = [](const nn::Linear& layer, const TensorDict& batch,
                           const std::optional<Tensor>& scale, int power) {
    const Tensor error = pow(abs(layer(batch.at("x")) - batch.at("y")), power);
    return mean(scale ? error * *scale : error);
  };
  const Trainer trainer(model,
                        [=](const TensorDict& batch, const std::optional<Tensor>& scale, int power) {
                          return error_of(model, batch, scale, power);
                        },
                        optim::SGD(model.parameters(), {.lr = 0.1}), {GetParam()});
  const optim::SGD sgd(twin.parameters(), {.lr = 0.1});
  const TensorDict batch{{"x", x}, {"y", y}}, swapped{{"x", y}, {"y", x}};
  const auto expected = [&](const TensorDict& given, const std::optional<Tensor>& scale, int power) {
    return sgd.minimize([&] { return error_of(twin, given, scale, power); });
  };
  EXPECT_TRUE(close(trainer.step(batch, std::nullopt, 2), expected(batch, std::nullopt, 2)));
  EXPECT_TRUE(close(trainer.step(swapped, std::nullopt, 2), expected(swapped, std::nullopt, 2)));
  EXPECT_EQ(trainer.compilations(), 1);
  EXPECT_TRUE(close(trainer.step(batch, weights, 2), expected(batch, weights, 2)));
  EXPECT_TRUE(close(trainer.step(batch, weights, 1), expected(batch, weights, 1)));

  const auto item = std::tuple(batch, std::optional(weights), 2);
  EXPECT_NEAR(trainer.fit(std::vector{item}).loss[0], expected(batch, weights, 2).item<double>(), 1e-4);
  EXPECT_NEAR(trainer.fit(data::Loader(item, {.batch_size = 8})).loss[0],
              expected(batch, weights, 2).item<double>(), 1e-4);
  EXPECT_THROW(trainer.step(x, weights, 2), TypeError);
  EXPECT_THROW(trainer.step(batch), ValueError);
}

}  // namespace
}  // namespace weft::testing
