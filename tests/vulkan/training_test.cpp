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
  // Adam magnifies the rounding errors of a deep network's small gradients.
  const bool is_deep = model.parameters().size() > 20;
  const optim::Optimizer optimizer = is_deep ? optim::Optimizer(optim::SGD(model.parameters(), {.lr = 1e-5}))
                                             : optim::Adam(model.parameters(), {.lr = 0.003});
  const Trainer trainer(model, loss, optimizer, {.device = device});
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

nn::Sequential normalised(int64_t in, int64_t out, int64_t kernel, int64_t stride) {
  return {nn::Conv2d(in, out, kernel, {.stride = stride, .padding = kernel / 2, .bias = false}),
          nn::BatchNorm2d(out)};
}

nn::Sequential::Item residual(int64_t in, int64_t out) {
  const int64_t stride = in == out ? 1 : 2;
  const nn::Sequential path{normalised(in, out, 3, stride), nn::ReLU(), normalised(out, out, 3, 1)};
  const nn::Sequential shortcut = in == out ? nn::Sequential() : normalised(in, out, 1, stride);
  return {nn::Sequential{path, shortcut},
          [=](const Tensor& x) { return nn::functional::relu(path(x) + shortcut(x)); }};
}

TEST_P(Training, ResNet18) {
  const int64_t first = is_software() ? 4 : 64;
  const auto resnet = [=] {
    const nn::Sequential model{normalised(3, first, 7, 2), nn::ReLU(),
                               nn::MaxPool2d(3, {.stride = 2, .padding = 1})};
    for (int64_t width = first; width <= 8 * first; width *= 2) {
      model.append(residual(std::max(width / 2, first), width));
      model.append(residual(width, width));
    }
    model.append(nn::Sequential{nn::AdaptiveAvgPool2d(1), nn::Flatten(), nn::Linear(8 * first, 10)});
    return model;
  };
  expect_as_cpu(resnet, {8, 3, 64, 64}, 8, brightest_of_ten);
}

}  // namespace
}  // namespace weft::testing
