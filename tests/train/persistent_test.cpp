// A small program runs on a GPU as one kernel, which must train as the CPU does.
#include <gmock/gmock.h>

#include "support/devices.hpp"
#include "weft/weft.hpp"

namespace weft::testing {
namespace {

namespace F = nn::functional;

using PairLoss = std::function<Loss::Result(const Tensor&, const Tensor&)>;
using MakeOptimizer = std::function<optim::Optimizer(const optim::Parameters&)>;

struct SmallNet : nn::Module {
  nn::Linear in = add("in", nn::Linear(3, 6));
  nn::Linear out = add("out", nn::Linear(6, 2));

  Tensor operator()(const Tensor& x) const { return out(tanh(in(x))); }

  /// The squared error of the network with `middle` between its layers.
  PairLoss around(const std::function<Tensor(const Tensor&)>& middle) const {
    return [net = *this, middle](const Tensor& x, const Tensor& y) {
      return Loss::Result{F::mse_loss(net.out(middle(tanh(net.in(x)))), y), TensorDict()};
    };
  }
};

struct SmallProgram {
  std::function<PairLoss(SmallNet&)> loss = [](SmallNet& net) { return net.around(std::identity()); };
  MakeOptimizer optimizer = [](const auto& all) { return optim::Adam(all, {.lr = 0.02}); };
  std::optional<double> clip;
};

class Persistent : public OnDevice {
 protected:
  static void expect_the_cpus_training(const SmallProgram& program) {
    set_default_device("cpu");
    EXPECT_THAT(train(program, device()),
                ::testing::Pointwise(::testing::DoubleNear(2e-4), train(program, "cpu")));
  }

 private:
  static void expect_persistent(const Trainer& trainer, const std::string& plan) {
    if (trainer.device() != device()) return;
    EXPECT_TRUE(plan.find("persistent") != std::string::npos &&
                plan.find("not persistent") == std::string::npos)
        << plan;
  }

  /// Every loss and metric on the way, and then the model's state.
  static std::vector<double> train(const SmallProgram& program, Device on) {
    random::seed(11);
    const Tensor x = random::normal({27, 3}), y = random::normal({27, 2});
    SmallNet net;
    const PairLoss loss = program.loss(net);
    const Trainer trainer(net, loss, program.optimizer(net.parameters()),
                          {.device = on.name(), .clip_grad_norm = program.clip});
    std::vector<double> seen;
    const auto note = [&](const std::vector<double>& values) {
      seen.insert(seen.end(), values.begin(), values.end());
    };

    expect_persistent(trainer, trainer.explain(x, y));
    for (int step = 0; step < 3; ++step) seen.push_back(trainer.step(x, y).item<double>());

    // Four batches in one launch, and then a short one.
    const data::Loader loader({x, y}, {.batch_size = 6, .shuffle = true});
    expect_persistent(trainer, trainer.explain(loader));
    const History history = trainer.fit(loader, {.epochs = 3});
    note(history.loss);
    for (const auto& [name, means] : history.metrics) note(means);
    for (const auto& [name, tensor] : net.state_dict()) note(tensor.to_vector<double>());
    return seen;
  }
};

INSTANTIATE_TEST_SUITE_P(Every, Persistent, ::testing::Values<std::string>("cuda"),
                         [](const auto& info) { return info.param; });

TEST_P(Persistent, SkipConnections) {
  expect_the_cpus_training({[](SmallNet& net) {
    const nn::Linear inner = net.add("inner", nn::Linear(6, 6));
    return net.around([=](const Tensor& h) { return h + F::gelu(inner(h)); });
  }});
}

TEST_P(Persistent, LayerNormalisation) {
  expect_the_cpus_training({[](SmallNet& net) { return net.around(net.add("norm", nn::LayerNorm(6))); }});
}

TEST_P(Persistent, BatchNormalisation) {
  expect_the_cpus_training({[](SmallNet& net) { return net.around(net.add("norm", nn::BatchNorm1d(6))); }});
}

TEST_P(Persistent, Dropout) {
  expect_the_cpus_training({[](SmallNet& net) { return net.around(net.add("drop", nn::Dropout(0.3))); }});
}

TEST_P(Persistent, SeveralLossesAndMetrics) {
  expect_the_cpus_training({[](SmallNet& net) -> PairLoss {
    return [=](const Tensor& x, const Tensor& y) {
      const Tensor fit = F::l1_loss(net(x), y), choice = F::cross_entropy(net(x), argmax(y, {.axis = 1}));
      return Loss::Result(fit + 0.5 * choice + 0.01 * sum(square(net.in.weight())),
                          TensorDict{{"fit", fit}, {"choice", choice}});
    };
  }});
}

TEST_P(Persistent, GradientClipping) {
  expect_the_cpus_training(
      {.optimizer = [](const auto& all) { return optim::SGD(all, {.lr = 0.5}); }, .clip = 0.05});
}

TEST_P(Persistent, SecondDerivatives) {
  expect_the_cpus_training({[](SmallNet& net) -> PairLoss {
    return [=](const Tensor& x, const Tensor& y) {
      const auto slope = grad([&](const Tensor& at) { return sum(net(at)); });
      const Tensor curvature = grad([&](const Tensor& at) { return sum(slope(at)); })(x);
      return Loss::Result{F::mse_loss(net(x), y) + mean(square(curvature - x)), TensorDict()};
    };
  }});
}

template <class Optimizer, class Options>
SmallProgram trained_by(const Options& options) {
  return {.optimizer = [=](const optim::Parameters& all) { return Optimizer(all, options); }};
}

TEST_P(Persistent, NesterovMomentum) {
  expect_the_cpus_training(
      trained_by<optim::SGD>(optim::SGDOptions{.lr = 0.05, .momentum = 0.9, .nesterov = true}));
}

TEST_P(Persistent, AdamWOnASchedule) {
  expect_the_cpus_training(
      trained_by<optim::AdamW>(optim::AdamWOptions{optim::cosine(0.03, 15, {.warmup = 4})}));
}

TEST_P(Persistent, CentredRMSprop) {
  expect_the_cpus_training(
      trained_by<optim::RMSprop>(optim::RMSpropOptions{.momentum = 0.5, .centered = true}));
}

TEST_P(Persistent, RAdam) { expect_the_cpus_training(trained_by<optim::RAdam>(optim::RAdamOptions{0.05})); }

}  // namespace
}  // namespace weft::testing
