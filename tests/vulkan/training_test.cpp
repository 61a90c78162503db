// Networks train with the CPU's losses.
#include "vulkan/support.hpp"

namespace weft::testing {
namespace {

WEFT_VULKAN_SUITE(Training);

using Network = std::function<nn::Sequential()>;

std::vector<double> losses_on(const std::string& device, const Network& network, const Tensor& x,
                              const Tensor& y, int64_t batch) {
  random::seed(3);
  const nn::Sequential model = network();
  const auto loss = [model](const Tensor& input, const Tensor& target) {
    return target.dtype() == int64 ? nn::functional::cross_entropy(model(input), target)
                                   : nn::functional::mse_loss(model(input), target);
  };
  const Trainer trainer(model, loss, optim::Adam(model.parameters(), {.lr = 0.003}), {.device = device});
  return trainer.fit(data::Loader({x, y}, {.batch_size = batch}), {.epochs = 4}).loss;
}

void expect_as_cpu(const Network& network, const Shape& shape, int64_t batch,
                   const std::function<Tensor(const Tensor&)>& target) {
  set_default_device("cpu");
  random::seed(1);
  const Tensor x = random::normal(shape), y = target(x);
  const std::vector<double> expected = losses_on("cpu", network, x, y, batch),
                            actual = losses_on("vulkan", network, x, y, batch);
  ASSERT_EQ(actual.size(), 4);
  EXPECT_LT(actual.back(), actual.front());
  for (size_t i = 0; i < actual.size(); ++i)
    EXPECT_NEAR(actual[i], expected[i], 2e-3 * expected[i]) << "epoch " << i;
}

Tensor brightest_of_ten(const Tensor& images) {
  return argmax(reshape(images, {images.shape()[0], -1})(all, slice(0, 10)), {.axis = 1});
}

TEST_P(Training, Xor) {
  expect_as_cpu([] { return nn::Sequential{nn::Linear(2, 3), nn::ReLU(), nn::Linear(3, 2)}; }, {640, 2}, 64,
                [](const Tensor& x) { return astype(x(all, 0) * x(all, 1) > 0, int64); });
}

TEST_P(Training, Sine) {
  expect_as_cpu(
      [] {
        return nn::Sequential{nn::Linear(1, 64), nn::GELU(), nn::Linear(64, 64), nn::GELU(),
                              nn::Linear(64, 1)};
      },
      {500, 1}, 100, [](const Tensor& x) { return sin(x); });
}

TEST_P(Training, LeNet) {
  const auto lenet = [] {
    return nn::Sequential{nn::Conv2d(1, 6, 5), nn::ReLU(),          nn::MaxPool2d(2), nn::Conv2d(6, 16, 5),
                          nn::ReLU(),          nn::MaxPool2d(2),    nn::Flatten(),    nn::Linear(256, 120),
                          nn::ReLU(),          nn::Linear(120, 84), nn::ReLU(),       nn::Linear(84, 10)};
  };
  expect_as_cpu(lenet, {16, 1, 28, 28}, 8, brightest_of_ten);
}

}  // namespace
}  // namespace weft::testing
