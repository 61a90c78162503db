// The suite Processes starts this program under mpirun, where the suite EachProcess runs.
#include <gmock/gmock.h>

#include "core/environment.hpp"
#include "distributed/group.hpp"
#include "distributed/launcher.hpp"
#include "distributed/nccl.hpp"
#include "support/processes.hpp"
#include "train/problem.hpp"

namespace weft::testing {
namespace {

using ::testing::DoubleNear;
using ::testing::HasSubstr;
using ::testing::Pointwise;

class Processes : public OnDevice {
 protected:
  void SetUp() override {
    OnDevice::SetUp();
    if (!IsSkipped() && !has_mpirun()) GTEST_SKIP() << "no mpirun";
  }

  static Words running(int processes, const std::string& tests, const ScratchFolder& folder) {
    return under_mpirun(processes,
                        {"env", "WEFT_TEST_FOLDER=" + folder.path(), this_program(), "--gtest_color=no",
                         "--gtest_filter=*EachProcess." + tests + "/" + GetParam()});
  }

  static void expect_all_pass(int processes) {
    const ScratchFolder folder;
    Child job(running(processes, "Shares*", folder));
    EXPECT_EQ(job.wait(), 0) << job.out() << job.err();
    EXPECT_THAT(job.out(), HasSubstr("[       OK ] Every/EachProcess.Shares"));
  }
};
INSTANTIATE_TEST_SUITE_P(Every, Processes, ::testing::Values<std::string>("cpu", "cuda"),
                         [](const auto& info) { return info.param; });

TEST_P(Processes, OneTrainsAsWithoutMpi) { expect_all_pass(1); }
TEST_P(Processes, TwoTrainAsOne) { expect_all_pass(2); }
TEST_P(Processes, FourTrainAsOne) {
  if (GetParam() != "cpu") GTEST_SKIP() << "two are enough to share a card";
  expect_all_pass(4);
}

TEST_P(Processes, OneThatLeavesEarlyEndsTheJobWithAnError) {
  const ScratchFolder folder;
  Child job(running(2, "LeavesEarlyIfLast", folder));
  EXPECT_NE(job.wait(), 0);
  EXPECT_THAT(job.out(), HasSubstr("process 1 of 2 has ended"));
}

TEST_P(Processes, OneThatLeavesEarlyEndsAnotherThatWaitsForItsCard) {
  if (GetParam() != "cpu") GTEST_SKIP() << "it uses no device";
  const ScratchFolder folder;
  Words words{"env", "WEFT_DISTRIBUTED_TIMEOUT=3"};
  std::ranges::copy(running(2, "WaitsElsewhereIfFirst", folder), std::back_inserter(words));
  Child job(words);
  EXPECT_NE(job.wait(), 0);
  EXPECT_THAT(job.err(), HasSubstr("process 1 of 2 has ended"));
}

TEST(Distributed, WithoutMpirunChangesNothing) {
  const Problem plain({.device = "cpu"});
  const double loss = plain.trainer.step(plain.x, plain.y).item<double>();
  const Problem alone({.device = "cpu", .distributed = true});
  EXPECT_EQ(alone.trainer.step(alone.x, alone.y).item<double>(), loss);
  EXPECT_EQ(distributed::rank(), 0);
  EXPECT_EQ(distributed::size(), 1);
}

using EachProcess = OnDevice;
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(EachProcess);
INSTANTIATE_TEST_SUITE_P(Every, EachProcess,
                         ::testing::ValuesIn(group::was_launched() ? Words{"cpu", "cuda"} : Words{}),
                         [](const auto& info) { return info.param; });

TEST_P(EachProcess, SharesGiveTheLossesOfTheWholeBatch) {
  set_default_device("cpu");
  // Batches of 7 are shared unevenly, and the last has one row.
  const auto train = [&](bool distributed, int64_t accumulate) {
    const Problem problem(
        {.device = GetParam(), .accumulate = accumulate, .clip_grad_norm = 0.5, .distributed = distributed},
        22, 3, 0);
    const data::Loader loader({problem.x, problem.y}, {.batch_size = 7, .shuffle = true});
    std::vector<double> seen{problem.trainer.step(problem.x, problem.y).item<double>()};
    const History fitted = problem.trainer.fit(loader, {.epochs = 3, .validation = loader});
    const History streamed = problem.trainer.fit(data::Batches([&] { return loader.pass(); }));
    for (const auto& values : {fitted.loss, fitted.validation_loss, fitted.metrics.at("accuracy"),
                               streamed.loss, problem.weights().to_vector<double>()}) {
      seen.insert(seen.end(), values.begin(), values.end());
    }
    return seen;
  };
  const int64_t accumulate = distributed::size() == 2 ? 3 : 1;
  EXPECT_THAT(train(true, accumulate), Pointwise(DoubleNear(1e-5), train(false, accumulate)));
}

TEST_P(EachProcess, SharesOfAMappedFileInFloat64) {
  set_default_device("cpu");
  const ScratchFolder folder;
  save(folder.path("x.npy"), {{"x", astype(Problem::inputs(23, 2), float64)}});
  const Tensor x = load(folder.path("x.npy"), {.mmap = true}).at("arr_0");
  const auto train = [&](bool distributed) {
    random::seed(1);
    const nn::Linear layer(2, 2);
    layer.to(float64);
    const Trainer trainer(layer, [=](const Tensor& in) { return mean(square(layer(in) - in)); },
                          optim::SGD(layer.parameters(), {.lr = 0.1}),
                          {.device = GetParam(), .distributed = distributed});
    return trainer.fit(data::Loader({x}, {.batch_size = 10, .shuffle = true}), {.epochs = 2}).loss;
  };
  EXPECT_THAT(train(true), Pointwise(DoubleNear(1e-12), train(false)));
}

TEST_P(EachProcess, SharesOfALargeModelAreSummedWhileTheBackwardPassRuns) {
  const auto train = [&](bool distributed) {
    set_default_device("cpu");
    const Tensor x = Problem::inputs(5, 1024);
    const nn::Sequential model{nn::Linear(1024, 1024), nn::Tanh(), nn::Linear(1024, 1025), nn::Tanh(),
                               nn::Linear(1025, 1024)};
    const Trainer trainer(model, [=](const Tensor& in) { return mean(square(model(in) - in)); },
                          optim::SGD(model.parameters(), {.lr = 1}),
                          {.device = GetParam(), .distributed = distributed});
    std::vector<double> losses(3);
    for (double& loss : losses) loss = trainer.step(x).item<double>();
    return std::pair(losses, trainer.explain({.stage = "source"}, x));
  };
  const auto [losses, source] = train(true);
  EXPECT_THAT(losses, Pointwise(DoubleNear(1e-4), train(false).first));
  const size_t first = source.find("// start summing bucket 0"),
               last = source.find("// start summing bucket 2");
  ASSERT_LT(first, last);
  ASSERT_LT(last, source.find("// finish summing"));
  // A job of several may or may not have a card for each process.
  if (distributed::size() == 1) {
    const bool has_nccl = GetParam() == "cuda" && cuda::nccl_problem(0).empty();
    EXPECT_THAT(source, HasSubstr(has_nccl ? "through NCCL" : "through MPI"));
  }
  const std::string between = source.substr(first, last - first);
  EXPECT_GT(std::ranges::count(between, '\n'), 6) << "no work lies between the starts:\n" << source;
}

TEST_P(EachProcess, SharesDrawTheirOwnNumbersButEndInOneState) {
  random::seed(distributed::rank());
  nn::Sequential model{nn::Linear(3, 4), nn::BatchNorm1d(4), nn::Dropout(0.5)};
  const auto loss = [=](const Tensor& x) {
    const Tensor draw = random::uniform({});
    return std::tuple(mean(square(model(x) - 1)), TensorDict{{"draw", draw}, {"square", square(draw)}});
  };
  const Trainer trainer(model, loss, optim::Adam(model.parameters()),
                        {.device = GetParam(), .distributed = true});
  const data::Loader loader({reshape(sin(arange(78.0f)), {26, 3})}, {.batch_size = 13, .shuffle = true});
  const History history = trainer.fit(loader, {.steps = 1});
  const double variance = history.metrics.at("square")[0] - std::pow(history.metrics.at("draw")[0], 2);
  EXPECT_EQ(variance > 1e-6, distributed::size() > 1) << variance;

  const std::string path = environment("WEFT_TEST_FOLDER") + "/run";
  trainer.save(path);
  const TensorDict own = trainer.state_dict();
  const History unbroken = trainer.fit(loader, {.epochs = 2});
  trainer.load(path);
  for (const auto& [name, first] : trainer.state_dict()) EXPECT_TRUE(close(own.at(name), first, 0)) << name;
  EXPECT_EQ(trainer.fit(loader, {.epochs = 2}).loss, unbroken.loss);
}

TEST_P(EachProcess, SharesStopTogetherAndRefuseDifferentData) {
  const Problem problem({.device = GetParam(), .distributed = true});
  const data::Loader loader({problem.x, problem.y}, {.batch_size = 11});
  const bool is_last = distributed::rank() == distributed::size() - 1;
  FitOptions options{.epochs = 1000};
  if (is_last) options.on_epoch = [](const History& history) { return history.loss.size() < 3; };
  EXPECT_EQ(problem.trainer.fit(loader, options).loss.size(), 3);
  EXPECT_LT(
      problem.trainer.fit(loader, {.epochs = 1'000'000'000, .interrupted = [&] { return is_last; }}).steps,
      100'000);
  if (distributed::size() == 1) return;
  const data::Loader differing({problem.x, problem.y}, {.batch_size = is_last ? 5 : 4});
  EXPECT_TRUE(raises<ValueError>([&] { problem.trainer.fit(differing); }, {"same data"}));
}

// As a process does whose card is in a sum through NCCL.
TEST_P(EachProcess, WaitsElsewhereIfFirst) {
  if (distributed::rank() != 0) return;
  group::launched()->note_exchange_elsewhere();
  while (true) pause();
}

TEST_P(EachProcess, LeavesEarlyIfLast) {
  const Problem problem({.device = GetParam(), .distributed = true});
  for (int step = distributed::rank(); step < 3; ++step) problem.trainer.step(problem.x, problem.y);
}

}  // namespace
}  // namespace weft::testing
