// `on_step`, and the rest of what makes a Trainer open.
#include "core/counters.hpp"
#include "train/problem.hpp"

namespace weft::testing {
namespace {

WEFT_DEVICE_SUITE(Reports);

using Values = std::map<std::string, double>;

TEST_P(Reports, HaveTheValuesOfTheirOwnSteps) {
  const Problem stepped({.device = GetParam(), .clip_grad_norm = 0.1}, 22, 3, 0);
  const Problem fitted({.device = GetParam(), .clip_grad_norm = 0.1}, 22, 3, 0);
  std::vector<int64_t> steps;
  const auto compare = [&](int64_t step, const Values& values) {
    while (stepped.trainer.steps() < step) stepped.trainer.step(stepped.x, stepped.y);
    const TensorDict expected = stepped.trainer.metrics();
    for (const char* name : {"loss", "accuracy", "grad_norm"})
      EXPECT_NEAR(values.at(name), expected.at(name).item<double>(), 1e-5) << name;
    EXPECT_EQ(values.at("lr"), 0.01);
    steps.push_back(step);
    return step < 9;
  };
  fitted.trainer.fit(data::Loader({fitted.x, fitted.y}, {.batch_size = 22}),
                     {.epochs = 100, .on_step = compare, .every = 3});
  EXPECT_EQ(steps, (std::vector<int64_t>{3, 6, 9}));
  EXPECT_EQ(fitted.trainer.steps(), 12);
}

TEST_P(Reports, DoNotDrainTheQueue) {
  if (device().kind() != Device::Kind::cuda) GTEST_SKIP() << "only a CUDA card has a readback";
  const Problem problem({.device = GetParam(), .clip_grad_norm = 0.1});
  const data::Loader loader({problem.x, problem.y}, {.batch_size = 11});
  const auto ignore = [](int64_t /*step*/, const Values& /*values*/) { return true; };
  problem.trainer.fit(loader, {.epochs = 2, .on_step = ignore});
  // `fit` itself waits whenever it looks up, and then asks `interrupted`.
  int64_t waits = -1, compared = 0;
  const auto count = [&](int64_t /*step*/, const Values& /*values*/) {
    if (waits >= 0) {
      EXPECT_EQ(counters().waits, waits);
      ++compared;
    }
    waits = counters().waits;
    return compared < 10;
  };
  const auto look_up = [&] {
    waits = -1;
    return false;
  };
  problem.trainer.fit(loader, {.epochs = 1000, .interrupted = look_up, .on_step = count});
  EXPECT_EQ(compared, 10);
}

TEST_P(Reports, SeveralOptimisersAnAverageAndASmallCheckpoint) {
  const auto make = [&] {
    const Problem problem({GetParam()}, 22, 3, 0);
    const std::vector<nn::Parameter> all = problem.model.parameters();
    const auto loss = [model = problem.model](const Tensor& x) { return mean(square(model(x))); };
    return std::pair(problem,
                     Trainer(problem.model, loss, {optim::SGD({all[2]}, {.lr = 0.5}), optim::Lion({all[3]})},
                             {.device = GetParam(), .ema_decay = 0.75}));
  };
  const auto [problem, trainer] = make();
  trainer.step(problem.x);
  const Tensor first = problem.model.state_dict().at("3.weight");
  trainer.release();
  trainer.step(problem.x);
  EXPECT_EQ(trainer.compilations(), 2);
  const Tensor expected = 0.75 * first + 0.25 * problem.model.state_dict().at("3.weight");

  const TensorDict state = trainer.state_dict({.frozen = false});
  EXPECT_FALSE(state.contains("model.0.weight"));
  const auto [fresh, resumed] = make();
  resumed.load_state_dict(state);
  EXPECT_TRUE(close(resumed.averaged_state_dict().at("3.weight"), expected));
  const std::vector batches{problem.x};
  EXPECT_LT(resumed.evaluate(batches, {.averaged = false}).at("loss"), resumed.evaluate(batches).at("loss"));
  fresh.model.parameters()[0].assign(zeros({5, 3}));
  EXPECT_THROW(resumed.load_state_dict(state), ValueError);
}

}  // namespace
}  // namespace weft::testing
