// Options that change after a step was compiled.
#include "support/devices.hpp"
#include "weft/weft.hpp"

namespace weft::testing {
namespace {

WEFT_DEVICE_SUITE(ChangedOptions);

TEST_P(ChangedOptions, NumbersTakeEffectWithoutCompiling) {
  const nn::Parameter w(ones({}));
  const optim::AdamW adamw({w}, {.lr = 0.5, .weight_decay = 0});
  const auto step = compile([&] { return adamw.minimize([&] { return w * 1; }); });
  step();
  EXPECT_TRUE(close(w, {0.5}));
  adamw.set_option("weight_decay", 1);
  adamw.set_option("betas", {0, 0});
  adamw.set_option("eps", 3.0);
  step();
  EXPECT_TRUE(close(w, {0.5 * (1 - 0.5) - 0.5 / (1 + 3)}));
  EXPECT_EQ(step.compilations(), 1);
  EXPECT_EQ(std::get<double>(adamw.option("weight_decay")), 1);
}

TEST_P(ChangedOptions, MomentumCanBeTurnedOn) {
  const nn::Parameter w(zeros({}));
  const optim::SGD sgd({w}, {.lr = 1});
  const auto step = compile([&] { return sgd.minimize([&] { return -w; }); });
  step();
  sgd.set_option("momentum", 0.5);
  step();
  step();
  EXPECT_TRUE(close(w, {1 + 1 + 1.5}));
  sgd.set_option("nesterov", true);
  step();
  EXPECT_TRUE(close(w, {3.5 + 1 + 0.5 * 1.75}));
}

TEST_P(ChangedOptions, BadOnesChangeNothing) {
  const nn::Parameter a(zeros({})), b(zeros({}));
  const optim::SGD sgd({{{a}, {.momentum = 0.5}}, {{b}, {}}});
  EXPECT_THROW(sgd.set_option("nesterov", true), ValueError);
  EXPECT_FALSE(std::get<bool>(sgd.option("nesterov", 0)));
  EXPECT_THROW(sgd.set_option("learning_rate", 0.1), ValueError);
  EXPECT_THROW(sgd.set_option("momentum", "high"), TypeError);
  EXPECT_THROW(sgd.set_option("momentum", 0.1, 2), IndexError);
}

TEST_P(ChangedOptions, ATrainersLimitChangesInOnEpoch) {
  const nn::Module model;
  const nn::Parameter w = model.add("w", nn::Parameter(zeros({})));
  const Trainer trainer(model, [=] { return -8 * w; }, optim::SGD({w}, {.lr = 1}), {.device = GetParam()});
  const auto on_epoch = [&](const History& history) {
    trainer.set_clip_grad_norm(static_cast<double>(history.loss.size()));
    return true;
  };
  trainer.fit({}, {.epochs = 4, .steps = 1, .on_epoch = on_epoch});
  EXPECT_TRUE(close(w, {8 + 1 + 2 + 3}));
  EXPECT_EQ(trainer.compilations(), 2);
}

TEST_P(ChangedOptions, AListOfParametersFollowsTheModule) {
  const nn::Module model, inner = model.add("inner", nn::Module());
  inner.add("a", nn::Parameter(ones({})));
  const auto total = compile([&] {
    Tensor sum = zeros({});
    for (const nn::Parameter& parameter : model.parameters()) sum = sum + parameter;
    return sum;
  });
  EXPECT_TRUE(close(total(), {1}));
  inner.add("b", nn::Parameter(full({}, 2.0)));
  EXPECT_TRUE(close(total(), {3}));
}

}  // namespace
}  // namespace weft::testing
