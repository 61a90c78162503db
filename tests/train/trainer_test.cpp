#include "core/counters.hpp"
#include "train/choose_device.hpp"
#include "train/problem.hpp"

namespace weft::testing {
namespace {

WEFT_DEVICE_SUITE(Trainers);

TEST_P(Trainers, AStepIsTheGradientAndTheUpdate) {
  const Problem problem({GetParam()}, 22, 3, 0);
  const nn::Sequential twin = problem.model.clone();
  const optim::Adam adam(twin.parameters(), {.lr = 0.01});
  problem.trainer.prepare(problem.x, problem.y);
  for (int i = 0; i < 5; ++i) {
    const Tensor expected =
        adam.minimize([&] { return nn::functional::cross_entropy(twin(problem.x), problem.y); });
    EXPECT_TRUE(close(problem.trainer.step(problem.x, problem.y), expected));
  }
  EXPECT_EQ(problem.trainer.compilations(), 1);
  EXPECT_EQ(problem.trainer.device(), device());
  EXPECT_NE(problem.trainer.explain({.stage = "graph"}, problem.x, problem.y).find("cross_entropy"),
            std::string::npos);
}

TEST_P(Trainers, ASteadyStepAllocatesNothingAndWaitsForNothing) {
  const Problem problem({GetParam()});
  for (int i = 0; i < 3; ++i) problem.trainer.step(problem.x, problem.y);
  const int64_t allocations = counters().allocations, waits = counters().waits;
  for (int i = 0; i < 50; ++i) problem.trainer.step(problem.x, problem.y);
  EXPECT_EQ(counters().allocations, allocations);
  EXPECT_EQ(counters().waits, waits);
}

TEST_P(Trainers, PreparingForALoaderCompilesAllThatFitNeeds) {
  const Problem problem({.device = GetParam(), .accumulate = 2});
  const data::Loader loader({problem.x, problem.y}, {.batch_size = 5, .shuffle = true});
  const Tensor before = problem.weights();
  problem.trainer.prepare(loader);
  EXPECT_TRUE(close(problem.weights(), before, 0));
  const int64_t compilations = problem.trainer.compilations();
  problem.trainer.fit(loader, {.epochs = 3});
  EXPECT_EQ(problem.trainer.compilations(), compilations);
}

TEST_P(Trainers, AccumulatedBatchesMakeOneLargeBatch) {
  const Problem whole({.device = GetParam(), .clip_grad_norm = 0.1}, 22, 3, 0);
  const Problem parts({.device = GetParam(), .accumulate = 3, .clip_grad_norm = 0.1}, 22, 3, 0);
  for (int i = 0; i < 4; ++i) whole.trainer.step(whole.x, whole.y);
  parts.trainer.fit(data::Loader({parts.x, parts.y}, {.batch_size = 10}), {.epochs = 4});
  EXPECT_TRUE(close(parts.weights(), whole.weights()));
}

TEST_P(Trainers, ClipsCastsAndTrainsOnlyTheOptimisersParameters) {
  const nn::Linear layer(2, 1);
  layer.load_state_dict({{"weight", zeros({1, 2})}, {"bias", zeros({1})}});
  const Trainer trainer(layer, [=](const Tensor& x) { return layer(x); },
                        optim::SGD({layer.weight()}, {.lr = 1}), {.device = GetParam(), .clip_grad_norm = 1});
  const Tensor x = asarray({{3.0, 4.0}}, {.dtype = float64, .device = "cpu"});
  trainer.step(x);
  trainer.fit(data::Loader({x}));
  EXPECT_TRUE(close(layer.weight(), {-1.2, -1.6}));
  EXPECT_TRUE(close(*layer.bias(), {0.0}));
}

TEST_P(Trainers, ASavedRunGoesOnAsIfItHadNotStopped) {
  const std::string path = ::testing::TempDir() + "weft_trainer_" + GetParam() + ".safetensors";
  const TrainerOptions options{.device = GetParam(), .accumulate = 3};
  const data::LoaderOptions batches{.batch_size = 5, .shuffle = true};
  const Problem first(options);
  const data::Loader loader({first.x, first.y}, batches);
  first.trainer.fit(loader, {.steps = 7});
  first.trainer.save(path);
  const History expected = first.trainer.fit(loader, {.epochs = 3});

  const Problem second(options);
  random::seed(99);
  second.trainer.load(path);
  std::remove(path.c_str());
  EXPECT_EQ(second.trainer.steps(), 7);
  EXPECT_EQ(second.trainer.fit(data::Loader({second.x, second.y}, batches), {.epochs = 3}).loss,
            expected.loss);
  EXPECT_TRUE(close(second.weights(), first.weights(), 0));
  EXPECT_EQ(second.trainer.epochs(), 4);
}

TEST_P(Trainers, AStateThatDoesNotFitIsRefusedWhole) {
  const Problem problem({GetParam()}), wider({GetParam()}, 22, 4);
  TensorDict state = problem.trainer.state_dict();
  problem.trainer.step(problem.x, problem.y);
  const Tensor before = problem.weights();
  const auto loading = [&](const TensorDict& saved) {
    return [&, saved] { problem.trainer.load_state_dict(saved); };
  };
  EXPECT_TRUE(raises<ShapeError>(loading(wider.trainer.state_dict()), {"model.0.weight", "(5, 4)"}));
  EXPECT_TRUE(raises<ValueError>(loading(problem.model.state_dict()), {"not a saved Trainer"}));
  state["trainer.version"] = asarray(3);
  EXPECT_TRUE(raises<ValueError>(loading(state), {"format 3", "format 2"}));
  EXPECT_TRUE(close(problem.weights(), before, 0));
  EXPECT_EQ(problem.trainer.steps(), 1);
}

TEST_P(Trainers, MistakesAreExplained) {
  const Problem problem({GetParam()});
  EXPECT_TRUE(raises<ValueError>([&] { problem.trainer.step(problem.x); }, {"takes 2", "has 1"}));
  const Trainer unreduced(problem.model, problem.model, optim::SGD(problem.model.parameters()), {GetParam()});
  EXPECT_TRUE(raises<ValueError>([&] { unreduced.step(problem.x); }, {"scalar", "(22, 2)"}));
  EXPECT_TRUE(raises<ValueError>([] { Problem({.accumulate = 0}); }, {"accumulate"}));
  EXPECT_TRUE(raises<ValueError>([] { Problem({.device = "tpu"}); }, {"tpu"}));
}

TEST(AutomaticDevice, AShortJobStaysOnTheCpu) {
  const Problem problem({});
  problem.trainer.fit(data::Loader({problem.x, problem.y}, {.batch_size = 11}), {.epochs = 10});
  EXPECT_EQ(problem.trainer.device(), Device("cpu"));
}

TEST(AutomaticDevice, ASmallGpuMustBeatTheProcessorBesideIt) {
  const detail::Job job{.work = 1e11, .nodes = 1000, .steps = 100};
  EXPECT_FALSE(detail::gpu_is_faster(job, 8, {.processors = 2, .has_libraries = false}));
  EXPECT_TRUE(detail::gpu_is_faster(job, 8, {.processors = 40, .has_libraries = false}));
}

TEST(AutomaticDevice, Float64StaysWhereItIsFastAndPossible) {
  const auto job_in = [](DType dtype) {
    const auto product = [](const Tensors& x) {
      return Tensors{matmul(x[0], x[0]), astype(sum(x[0]), float64)};
    };
    return detail::job_of(detail::trace("step", {{.type = {dtype, {2000, 2000}}}}, product).graph, 1e4, true);
  };
  const Gpu apple{.processors = 40, .float64_slowdown = 0, .has_libraries = false};
  const Gpu for_games{.processors = 28, .float64_slowdown = 64};
  for (const Gpu& gpu : {apple, for_games}) {
    EXPECT_TRUE(detail::gpu_is_faster(job_in(float32), 16, gpu));
    EXPECT_FALSE(detail::gpu_is_faster(job_in(float64), 16, gpu));
  }
  EXPECT_TRUE(detail::gpu_is_faster(job_in(float64), 16));
}

TEST(AutomaticDevice, TheGpuMustRepayItsStartUp) {
  EXPECT_FALSE(detail::gpu_is_faster({.work = 3e6, .nodes = 100, .steps = 1e3, .resident = true}, 8));
  EXPECT_TRUE(detail::gpu_is_faster({.work = 3e6, .nodes = 100, .steps = 1e6, .resident = true}, 8));
  EXPECT_TRUE(detail::gpu_is_faster({.work = 1e11, .nodes = 1000, .steps = 100}, 8));
  EXPECT_FALSE(detail::gpu_is_faster({.work = 1e4, .nodes = 100, .steps = 1e9}, 8));
}

}  // namespace
}  // namespace weft::testing
