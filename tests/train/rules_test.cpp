// Which batches, parameters and modes training uses, and how it weighs batches.
#include <gmock/gmock.h>

#include "train/problem.hpp"

namespace weft::testing {
namespace {

WEFT_DEVICE_SUITE(Rules);

TEST_P(Rules, BatchesCountByWhatTheLossIsAMeanOf) {
  // One label counts in the first row and four in the second. With equal logits, each pulls on its class.
  const Tensor labels = asarray({{0, -100, -100, -100}, {1, 1, 1, 1}});
  const auto trained = [&](const std::function<Tensor(const Tensor&, const Tensor&)>& loss) {
    nn::Module model;
    const nn::Parameter bias = model.add("bias", nn::Parameter(zeros({2, 1})));
    const Trainer trainer(model,
                          [=](const Tensor& y) { return loss(broadcast_to(bias, {y.shape()[0], 2, 4}), y); },
                          optim::SGD({bias}, {.lr = 1}), {.device = GetParam(), .accumulate = 4});
    const data::Loader rows({labels});
    const double value = trainer.evaluate(rows).at("loss") / std::log(2);
    trainer.fit(rows);
    return std::vector{value, bias.value()(1, 0).item<double>()};
  };
  const auto near = [](double value, double step) {
    return ::testing::Pointwise(::testing::DoubleNear(1e-5), std::vector{value, step});
  };
  using nn::functional::cross_entropy;
  EXPECT_THAT(trained([](const auto& x, const auto& y) { return cross_entropy(x, y); }), near(1, 0.3));
  EXPECT_THAT(trained([](const auto& x, const auto& y) {
                return cross_entropy(x, y, {.weight = asarray({4.0, 1.0})});
              }),
              near(1, 0));
  EXPECT_THAT(trained([](const auto& x, const auto& y) { return cross_entropy(x, y, {.reduction = "sum"}); }),
              near(5, 1.5));
  EXPECT_THAT(trained([](const auto& x, const auto& y) { return weighted(cross_entropy(x, y), 1); }),
              near(1, 0));
}

TEST_P(Rules, FitGoesOnInARangeAlsoAfterLoading) {
  const Tensors batches = unstack(reshape(arange(10.0), {10, 1}));
  const auto make = [&] {
    const nn::Parameter w(zeros({}));
    return Trainer(nn::Module(), [=](const Tensor& x) { return mean(x) + 0 * w; }, optim::SGD({w}),
                   {GetParam()});
  };
  const Trainer first = make(), second = make();
  for (const double mean : {1, 4}) EXPECT_EQ(first.fit(batches, {.steps = 3}).loss.at(0), mean);
  second.load_state_dict(first.state_dict());
  for (const Trainer& trainer : {first, second}) EXPECT_EQ(trainer.fit(batches, {.steps = 3}).loss.at(0), 7);
}

TEST_P(Rules, AParameterThatTheLossDoesNotReachStaysAsItIs) {
  const nn::Parameter used(ones({2})), spare(ones({2}));
  const optim::AdamW adam({used, spare}, {.lr = 0.1, .weight_decay = 0.1});
  const auto loss = [=] { return sum(used); };
  nn::Module model;
  model.add("spare", spare);
  adam.minimize(loss);
  compile([&] { adam.minimize(loss); })();
  Trainer(model, loss, adam, {GetParam()}).fit({}, {.steps = 100});
  EXPECT_TRUE(close(spare, {1, 1}, 0));
  EXPECT_LT(max(used).item<double>(), 0);

  model.add("spare", nn::Parameter(ones({2})));
  EXPECT_TRUE(raises<ValueError>([&] { Trainer(model, loss, adam, {GetParam()}).step(); },
                                 {"neither the model nor the loss"}));
}

struct FrozenNorm : nn::Module {
  nn::BatchNorm1d norm = add("norm", nn::BatchNorm1d(2));
  std::shared_ptr<std::vector<bool>> modes = std::make_shared<std::vector<bool>>();

  Tensor operator()(const Tensor& x) const { return norm(x); }
  void train(bool mode) const override {
    modes->push_back(mode);
    nn::Module::train(mode);
    norm.eval();
  }
};

TEST(Modes, AModulesOwnTrainIsCalledWhereverItIs) {
  const FrozenNorm frozen;
  nn::Module outer;
  outer.add("layers", nn::Sequential{frozen});
  outer.train();
  EXPECT_TRUE(frozen.training() && !frozen.norm.training());
  const Trainer trainer(
      frozen, [=](const Tensor& x) { return mean(frozen(x)); }, optim::SGD(frozen.parameters()));
  trainer.evaluate(Tensors{ones({3, 2})});
  EXPECT_THAT(*frozen.modes, ::testing::ElementsAre(true, false, true));

  const nn::Module copy = outer.clone();
  copy.eval();
  EXPECT_TRUE(frozen.training());
  EXPECT_FALSE(copy.modules().at(2).training());
}

TEST_P(Rules, WhatTheLossAssignsOutsideTheModelIsSaved) {
  const auto make = [&](const Variable& calls) {
    const nn::Linear layer(1, 1);
    const auto loss = [=](const Tensor& x) {
      calls.assign(calls + 1);
      return mean(layer(x));
    };
    return Trainer(layer, loss, optim::SGD(layer.parameters()), {GetParam()});
  };
  const Variable before(zeros({})), after(zeros({}));
  const Trainer first = make(before);
  first.fit(data::Loader({ones({3, 1})}));
  make(after).load_state_dict(first.state_dict());
  EXPECT_TRUE(close(after, {3}));
}

}  // namespace
}  // namespace weft::testing
